"""Reading the download that holds all the files that a class handed in.

The files come as one list, with each zip opened as if it were a folder. Nothing is unpacked under a
name that a student chose, so no name can lead to another folder.

Each course system names the files in its own way, which says who handed a file in, and when:

    Canvas       leeann_LATE_48213_9917734_hw.ipynb         name, user id, upload number
    Moodle       Ann Lee_1234_assignsubmission_file/        name, participant number
    Blackboard   HW 1_alee_attempt_2027-01-05-23-30-12_hw.ipynb      user name, time
    Brightspace  12345-67890 - Ann Lee - Jan 5, 2027 1130 PM/        name, time
    Gradescope   submission_200000002/, and names in submission_metadata.yml

The first two follow Canvas's lib/content_zipper.rb and Moodle's mod/assign/classes/downloader.php.
The other three are closed, and follow exports and the programs that others use to read them.
"""

import base64
import contextlib
import errno
import re
import shutil
import struct
import tempfile
import time
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any, NamedTuple

import dateutil.parser
import yaml

#: What a zip inside the download may hold, with the zips inside that.
_MOST_UNPACKED_BYTES = 10**9
_MOST_ENTRIES = 50_000
_DEEPEST_ZIP = 3
_NAME_IS_UTF8 = 0x800
_ADDED_BY_A_BROWSER = re.compile(r"(?<=\.ipynb)\.(json|txt)$")
#: What reading a damaged, encrypted or oddly compressed zip can raise.
UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    LZMAError,
    EOFError,
    OSError,
    RuntimeError,
    ValueError,
    OverflowError,
    struct.error,
)


@dataclass(frozen=True)
class File:
    parts: tuple[str, ...]  # its path, from the folder that is being looked at
    size: int
    modified: float
    on_disk: Path  # the file itself, or the zip that holds it
    entry: zipfile.ZipInfo | None = None
    trouble: str = ""  # why it cannot be read, such as "is damaged"

    @property
    def is_notebook(self) -> bool:
        return self.parts[-1].lower().endswith(".ipynb")

    def moved_to(self, *parts: str) -> "File":
        return replace(self, parts=parts)

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.entry is None:
            with self.on_disk.open("rb") as stream:
                yield stream
        else:
            with zipfile.ZipFile(self.on_disk) as archive, archive.open(self.entry) as stream:
                yield stream

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read(self.size + 1)


def _is_hidden(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "__pycache__") for part in parts)


def _parts_of(entry: zipfile.ZipInfo) -> tuple[str, ...]:
    name = entry.filename
    if not entry.flag_bits & _NAME_IS_UTF8:  # macOS writes UTF-8 all the same
        with contextlib.suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return tuple(part for part in name.replace("\\", "/").split("/") if part not in ("", ".", ".."))


def _entries(path: Path) -> list[File]:
    with zipfile.ZipFile(path) as archive:
        return [
            File(parts, entry.file_size, time.mktime((*entry.date_time, 0, 0, -1)), path, entry)
            for entry in archive.infolist()
            if not entry.is_dir() and (parts := _parts_of(entry)) and not _is_hidden(parts)
        ]


def _on_disk(folder: Path) -> Iterator[File]:
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_file() and not _is_hidden(parts):
            file = File(parts, path.stat().st_size, path.stat().st_mtime, path)
            # A link inside a student's folder could lead to the secret, or to another's work.
            is_suspect = path.is_symlink() and (len(parts) > 1 or not file.is_notebook)
            yield replace(file, trouble="is a link, and was not read") if is_suspect else file


class _Allowance:
    """How much more one zip, with those inside it, may unpack."""

    def __init__(self) -> None:
        self._bytes = 0
        self._entries = 0

    def spend(self, files: list[File]) -> None:
        self._bytes += sum(file.size for file in files)
        self._entries += len(files)
        if self._bytes > _MOST_UNPACKED_BYTES or self._entries > _MOST_ENTRIES:
            most = f"{_MOST_UNPACKED_BYTES // 10**9} GB or {_MOST_ENTRIES:,} files"
            raise ValueError(f"it holds over {most}")


def _opened(file: File, workspace: Path, depth: int, allowance: _Allowance) -> list[File]:
    """The file itself; or, of a zip, all that it holds, in a folder of its name."""
    *folders, name = file.parts
    if not name.lower().endswith(".zip") or file.trouble:
        return [file]
    try:
        if depth > _DEEPEST_ZIP:
            raise ValueError(f"it lies inside {_DEEPEST_ZIP} other zips")
        path = file.on_disk
        if file.entry is not None:
            allowance.spend([file] if depth == 1 else [])  # a deeper one has been counted
            copy = tempfile.NamedTemporaryFile(dir=workspace, delete=False)  # noqa: SIM115
            with copy, file.open() as stream:
                shutil.copyfileobj(stream, copy)
            path = Path(copy.name)
        allowance.spend(entries := _entries(path))
    except UNREADABLE as error:
        if getattr(error, "errno", None) == errno.ENOSPC:  # which is no fault of the student's
            raise
        return [replace(file, trouble=f"is damaged, or cannot be opened: {error}")]
    moved = (entry.moved_to(*folders, name[: -len(".zip")], *entry.parts) for entry in entries)
    inside = [each for entry in moved for each in _opened(entry, workspace, depth + 1, allowance)]
    return inside or [file]


def files_in(source: Path, workspace: Path) -> list[File]:
    """The files of a folder or a zip. Zips inside it are copied to `workspace`."""
    if source.is_dir():
        files = list(_on_disk(source))
    elif not source.exists():
        raise ValueError(f"{source} does not exist")
    else:
        try:
            files = _entries(source)
        except UNREADABLE as error:
            raise ValueError(f"{source} is neither a folder nor a whole zip ({error})") from None
    opened = [each for file in files for each in _opened(file, workspace, 1, _Allowance())]
    return [
        file.moved_to(*file.parts[:-1], _ADDED_BY_A_BROWSER.sub("", file.parts[-1]))
        for file in opened
    ]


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
