"""What the names in a course system's download say about who handed a file in, and when.

    Canvas       leeann_LATE_48213_9917734_hw.ipynb         name, user id, upload number
    Moodle       Ann Lee_1234_assignsubmission_file/        name, participant number
    Blackboard   HW 1_alee_attempt_2027-01-05-23-30-12_hw.ipynb      user name, time
    Brightspace  12345-67890 - Ann Lee - Jan 5, 2027 1130 PM/        name, time
    Gradescope   submission_200000002/, and names in submission_metadata.yml

The first two follow Canvas's lib/content_zipper.rb and Moodle's mod/assign/classes/downloader.php.
The other three are closed, and follow exports and the programs that others use to read them.
"""

import base64
import re
import unicodedata
from typing import Any, NamedTuple

import dateutil.parser
import yaml

GRADESCOPE_LIST = "submission_metadata.yml"

_CANVAS = re.compile(
    r"(?:(?:LATE_)?anon_(?P<anonymous>[A-Za-z0-9]+)|(?P<name>\w*?)(?:_LATE|_late)?_(?P<id>\d+))"
    r"_(?:(?P<upload>\d+)_(?P<file>.+)|(?:text|link)\.html)"
)
_MOODLE = re.compile(
    r"(?P<name>.+?)(?:_(?P<id>\d+))?_assignsubmission_[a-z]+(?:_(?P<file>.*))?",
)
_BLACKBOARD = re.compile(
    r"(?P<title_and_user>.+_.+?)_attempt_(?P<time>\d{4}(?:-\d\d){5})(?:_(?P<file>.+)|\.txt)"
)
_BRIGHTSPACE = re.compile(
    r"(?P<id>\d+-\d+) - (?P<name>.+?) ?- (?P<day>[^-]*? \d{4}) "
    r"(?P<hour>\d\d?)[:_]?(?P<minute>\d\d)(?P<half> [AP]M)?(?: - (?P<file>.+))?"
)


class Sender(NamedTuple):
    """A person, as a course system knows them."""

    account: str  # the same for all of their files in one download, and for nobody else's
    name: str = ""
    ids: tuple[str, ...] = ()  # only those that a roster could hold
    canvas_id: str = ""


class Label(NamedTuple):
    """What a system put in front of a file's own name."""

    sender: Sender
    order: float  # larger for a later upload, where the system says
    file: str  # the rest of the name, if there is any
    may_be_handmade: bool = False  # whether a person might have chosen a name of this form


def _brightspace_time(found: re.Match[str]) -> float:
    text = "{day} {hour}:{minute}{half}".format(**found.groupdict(default=""))
    try:
        return float(dateutil.parser.parse(text).timestamp())
    except (
        ValueError,
        OverflowError,
        OSError,
    ):  # a date in another language, so files' times must do
        return 0


def read_label(name: str) -> Label | None:
    """The label in the name of a file or a folder, if a course system wrote it."""
    if found := _MOODLE.fullmatch(name):
        # This number is made anew for each assignment. Only its grading worksheet has it too.
        ids = (f"Participant {found['id']}",) if found["id"] else ()
        person = "" if found["name"] == "Participant" else found["name"]  # in blind marking
        sender = Sender(f"moodle {found['id'] or person}", person, ids)
        return Label(sender, 0, found["file"] or "")
    if found := _BLACKBOARD.fullmatch(name):
        # A title and a user name may both hold underscores, so any ending could be the user's.
        parts = found["title_and_user"].split("_")
        endings = tuple("_".join(parts[start:]) for start in range(1, len(parts)))
        sender = Sender(f"blackboard {found['title_and_user']}", "", endings)
        return Label(sender, int(found["time"].replace("-", "")), found["file"] or "")
    if found := _BRIGHTSPACE.fullmatch(name):
        sender = Sender(f"brightspace {found['id']}", found["name"])
        return Label(sender, _brightspace_time(found), found["file"] or "")
    # Canvas keeps a name's accents, which macOS then stores as marks that are not letters.
    if found := _CANVAS.fullmatch(unicodedata.normalize("NFC", name)):
        ids = (found["id"],) if found["id"] else ()
        person = found["name"] or ""
        account = f"canvas {found['id'] or found['anonymous']} {person}"
        sender = Sender(account, person, ids, canvas_id=found["id"] or "")
        return Label(sender, int(found["upload"] or 0), found["file"] or "", may_be_handmade=True)
    return None


class _TextLoader(yaml.BaseLoader):  # type: ignore[misc]
    """It builds only text, lists and dicts, so an id such as 0123 keeps its digits."""


# Ruby may write a name that is not ASCII in base 64.
_TextLoader.add_constructor(
    "!binary", lambda _, node: base64.b64decode(node.value).decode(errors="replace")
)


def read_gradescope_list(content: bytes) -> dict[str, list[Sender]]:
    """The members of each submission, by the name of its folder or file."""

    def sender(person: dict[str, Any], submission: str) -> Sender:
        name = str(person.get(":name", ""))
        ids = tuple(str(person[field]) for field in (":sid", ":email") if person.get(field))
        return Sender(f"gradescope {ids or (name, submission)}", name, ids)

    # Real lists have been seen with a mark for the end of the document between two submissions.
    whole = re.sub(rb"(?m)^(\.\.\.|---)\s*$", b"", content)
    try:
        return {
            submission: [sender(person, submission) for person in details[":submitters"]]
            for submission, details in yaml.load(whole, _TextLoader).items()
        }
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{GRADESCOPE_LIST} is damaged; export it again ({error})") from None
