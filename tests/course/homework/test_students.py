"""One row for each student, and the right student, from each course system's download."""

import json
import os
import shutil
import unicodedata
import zipfile
from pathlib import Path

import pytest

from workbench.course import edition
from workbench.course.grading import roster
from workbench.course.grading.matching import match_all
from workbench.course.grading.submissions import read_submissions

from classroom import HEAD, hand_in, marks, page, workbench, write_rows, write_zip

CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section,HW 1 (501234),Current Score
,,,,,Manual Posting,
    Points Possible,,,,,10.00,(read only)
"Alder, Zoë",10233,S1,zalder,Lab 1,,
"O'Birch, Ben Al",1,S2,bbirch,Lab 1,,
"Student, Test",99,,x,Lab 1,,
"""
MOODLE = """"First name","Last name","ID number","Email address","Assignment: HW 1 (Real)"
Zoë,Alder,,za@example.edu,-
Ben Al,O'Birch,883,bb@example.edu,-
"""
NAMES = "Zoë Alder\nBen Al O'Birch\n"
GRADESCOPE = """---
submission_2:
  :submitters:
  - :name: !binary |-
      Wm/DqyBBbGRlcg==
    :sid: '007'
    :email: za@example.edu
  :created_at: 2027-01-02 02:52:07.938335000 Z
  :history:
  - :submitters: []
...
submission_1:
  :submitters:
  - :name: Ben Al O'Birch
    :email: bb@example.edu
"""
DECOMPOSED = unicodedata.normalize("NFD", "ë")


def notebook(student=None):
    return json.dumps({"cells": [], "metadata": {"workbench": {"student": student}}})


def sort(entries, class_list=""):
    """The matches for a zip of these entries. A list of names stands for blank notebooks."""
    entries = entries if isinstance(entries, dict) else dict.fromkeys(entries, notebook())
    write_zip("in.zip", entries)
    return matches_of("in.zip", class_list)


def matches_of(source, class_list=""):
    Path("class.csv").write_text(class_list, encoding="utf-8")
    students = roster.Roster(roster.read_roster(Path("class.csv")) if class_list else [])
    return match_all(read_submissions(Path(source), students, "hw", Path())[0], students, {})


def students_of(matches):
    return {match.submission.name: match.student and match.student.key for match in matches}


DOWNLOADS = {
    "canvas": [
        f"alderzo{DECOMPOSED}_LATE_10233_883_hw-1.ipynb",
        f"alderzo{DECOMPOSED}_LATE_10233_884_report.pdf",
        "obirchbenal_1_900_hw.ipynb",
        "obirchbenal_1_text.html",
    ],
    "moodle": [
        "Zoë Alder_883_assignsubmission_file/hw.ipynb",
        "Zoë Alder_883_assignsubmission_onlinetext/onlinetext.html",
        "Ben Al OBirch_10233_assignsubmission_file/sub/hw.ipynb",
    ],
    "older moodle": [
        "Zoë Alder_1_assignsubmission_file_/hw.ipynb",
        "Zoë Alder_1_assignsubmission_onlinetext_/onlinetext.html",
        "Ben Al OBirch_2_assignsubmission_file_/Zoë Alder.ipynb",
        "Ben Al OBirch_2_assignsubmission_file_/Ben Al OBirch.ipynb",
    ],
    "moodle with no folders": [
        "Zoë Alder_1_assignsubmission_file_hw.ipynb",
        "Zoë Alder_1_assignsubmission_onlinetext_onlinetext.html",
        "Ben Al OBirch_2_assignsubmission_file_hw_1.ipynb",
    ],
    "brightspace": [
        "1-7 - Zoë Alder - Jan 5, 2027 120 PM/hw.ipynb",
        "1-7 - Zoë Alder - Jan 5, 2027 1130 AM/hw.ipynb",
        "2-7 - Ben Al O'Birch - Jan 5, 2027 1130 PM - hw.ipynb",
        "index.html",
    ],
    "gradescope": {
        "assignment_7_export/submission_metadata.yml": GRADESCOPE,
        "assignment_7_export/submission_2/hw.ipynb": notebook(),
        "assignment_7_export/submission_1/hw.ipynb": notebook(),
    },
    "by hand": [
        "a/b/hw 1 alder zoe.ipynb",
        "a/b/hw 1 alder zoe.pdf",
        "a/b/Ben_Al_O'Birch/hw.ipynb",
        "a/instructions.txt",
    ],
}


@pytest.mark.parametrize("system", DOWNLOADS)
def test_each_student_has_one_row(system):
    assert len(sort(DOWNLOADS[system])) == 2


@pytest.mark.parametrize("system", DOWNLOADS)
@pytest.mark.parametrize(
    ("class_list", "keys"),
    [
        (CANVAS, ["10233", "1"]),
        (MOODLE, ["za@example.edu", "bb@example.edu"]),
        (NAMES, ["Zoë Alder", "Ben Al O'Birch"]),
    ],
    ids=["canvas", "moodle", "names"],
)
def test_each_row_has_the_right_student(system, class_list, keys):
    found = students_of(sort(DOWNLOADS[system], class_list))
    is_first = {name: "alder" in name.lower() for name in found}
    assert found == {name: keys[0] if is_first[name] else keys[1] for name in found}
    assert len(found) == 2


def test_blackboard_is_matched_by_user_name_and_its_last_attempt_counts():
    attempts = [f"HW_1_zalder_attempt_2027-01-0{day}-23-30-12" for day in (6, 5)]
    entries = [f"{attempts[0]}_a.ipynb", f"{attempts[0]}.txt", f"{attempts[1]}_b.ipynb"]
    assert students_of(sort(entries, CANVAS)) == {f"{attempts[0]}_a": "10233"}


@pytest.mark.parametrize(
    "name", ["lastfirst_10233_883_hw-1", "hw 1", "week_2_v1", "Some One_1_assignsubmission_file_hw"]
)
def test_a_number_in_a_name_is_no_id(name):
    assert students_of(sort([f"{name}.ipynb"], "1\n2\n883\n")) == {name: None}


def test_a_long_number_or_a_whole_name_is_an_id():
    found = students_of(sort(["2.ipynb", "hw_1_20271234_a.ipynb"], "1\n2\n20271234\n"))
    assert found == {"2": "2", "hw_1_20271234_a": "20271234"}


@pytest.mark.parametrize(
    ("entries", "rows"),
    [
        (["wrap/HW1/a.ipynb", "wrap/HW1/b.ipynb", "wrap/notes.txt"], ["a", "b"]),
        (["stat_101_2027_hw/a/hw.ipynb", "stat_101_2027_hw/b/hw.ipynb"], ["a", "b"]),
        (["a/hw.ipynb", "a/hw (1).ipynb"], ["a"]),
        (["a/x/mine.ipynb", "b.ipynb.json"], ["a", "b"]),
        ([f"Task_1_{n}_s{n}.ipynb" for n in "123"], [f"Task_1_{n}_s{n}" for n in "123"]),
        ([f"a_1_{n}_mine-{n}.ipynb" for n in "123"], ["a_1_3_mine-3"]),
        (["a/x/mine.ipynb"], ["a"]),
        (["a.ipynb", "a (1).ipynb", "a report.pdf", "b.pdf"], ["a (1)", "b.pdf"]),
        (["hw.ipynb", "hw (1).ipynb"], ["hw", "hw (1)"]),
        (["a_2027_1_hw.ipynb", "b_2027_1_hw.ipynb"], ["a_2027_1_hw", "b_2027_1_hw"]),
        (
            ["1/a_1_1_x.ipynb", "1/b_2_2_x.ipynb", "2/c_3_3_x.ipynb", "2/d_4_4_x.ipynb"],
            ["a_1_1_x", "b_2_2_x", "c_3_3_x", "d_4_4_x"],
        ),
    ],
)
def test_wrappers_are_looked_through_and_a_students_folder_is_not(entries, rows):
    assert list(students_of(sort(entries))) == rows
    zipfile.ZipFile("in.zip").extractall("in")
    assert list(students_of(matches_of("in"))) == rows


def test_a_folder_that_could_be_a_section_is_named_as_such():
    entries = ["A/Zoë Alder/hw.ipynb", "A/Ben Al O'Birch/hw.ipynb", "c/hw.ipynb", "c/old/hw.ipynb"]
    section, student = sort(entries)
    assert "several names or folders" in section.notes[0]
    assert student.notes == []
    assert len(sort(entries, NAMES)) == 3


def test_a_folder_of_differently_named_notebooks_is_named_as_such():
    lessons = [f"b/{path.name}" for path in edition.lessons()[:2]]
    a, b, late = sort(["a.ipynb", *lessons, "late/c.ipynb", "late/d.ipynb"])
    assert a.notes == b.notes == []
    assert "several names or folders" in late.notes[0]


def test_only_a_name_that_could_be_anybodys_is_anonymous():
    entries = ["hw.ipynb", "hw (1).ipynb", "mine.ipynb", "Zoë Alder.ipynb", "a_1_1_hw.ipynb"]
    for class_list, expected in (("", {"hw", "hw (1)"}), (NAMES, {"hw", "hw (1)", "mine"})):
        submissions = [match.submission for match in sort(entries, class_list)]
        assert {each.name for each in submissions if each.is_anonymous} == expected


def test_a_word_beside_a_students_name_may_be_a_strangers():
    (alone,) = sort(["Mia Zoë Alder.ipynb"], NAMES)
    assert alone.notes == ["Its name also has “mia”, so check that it is from Zoë Alder."]
    entries = ["Zoë Alder", "Zoë Alder hw v2", "Zoë Alder final", "final Ben Al O'Birch"]
    matches = sort([f"{name}.ipynb" for name in entries], NAMES)
    found = {match.student.key: (len(match.submission.notebooks), match.notes) for match in matches}
    assert found == {"Zoë Alder": (3, []), "Ben Al O'Birch": (1, [])}


def test_a_file_that_canvas_has_numbered_is_there_under_its_own_name():
    entries = {"a_1_7_hw-1.ipynb": notebook(), "a_1_8_helpers-1.py": "new"}
    entries |= {"a_1_9_data.csv": "first", "a_1_10_data-2.csv": "second"}
    submission = sort(entries)[0].submission
    files = submission.files_beside(submission.notebooks[0])
    found = [files[name] for name in ("helpers.py", "data.csv", "data-2.csv")]
    assert found == [b"new", b"first", b"second"]


@pytest.mark.parametrize("day", ["Jan {}, 2027", "January {}, 2027", "{} January 2027"])
@pytest.mark.parametrize("time", ["930 AM", "2130"])
def test_brightspaces_dates_are_read_in_any_english_form(day, time):
    attempts = [f"1-7 - Zoë Alder - {day.format(number)} {time}" for number in (10, 9)]
    assert (
        sort([f"{attempts[0]}/a.ipynb", f"{attempts[1]}/b.ipynb"])[0].submission.name == attempts[0]
    )


def test_zips_inside_the_zip():
    own = write_zip("own.zip", {"work/hw.ipynb": notebook(), "../../x.py": ""})
    bomb = write_zip("bomb.zip", {f"{number}": "" for number in range(50_001)})
    download = write_zip("download.zip", {"a_1_1_a.zip": own, "b.zip": own[:99], "c.zip": bomb})
    a, b, c = (match.submission for match in sort({"download.zip": download}))
    assert [each.upload.path for each in a.notebooks] == ["a/work/hw.ipynb"]
    assert "b.zip is damaged" in b.remarks[0]
    assert "50,000 files" in c.remarks[0]


def test_a_zip_whose_names_are_utf8_without_saying_so():
    content = write_zip("in.zip", {"Zo__ Alder.ipynb": notebook()})
    Path("in.zip").write_bytes(content.replace(b"Zo__", "Zoë".encode()))
    assert students_of(matches_of("in.zip", NAMES)) == {"Zoë Alder": "Zoë Alder"}


def test_the_newest_notebook_comes_first():
    def order(**times):
        for name, seconds in times.items():
            path = Path("in/a", name.replace("copy", "hw (1)") + ".ipynb")
            path.parent.mkdir(exist_ok=True)
            path.write_text(notebook())
            os.utime(path, (seconds, seconds))
        return [each.upload.path for each in matches_of("in")[0].submission.notebooks]

    assert order(hw=1e9 + 60, copy=1e9) == ["hw.ipynb", "hw (1).ipynb"]
    assert order(hw=1e9 + 1, copy=1e9) == ["hw (1).ipynb", "hw.ipynb"]
    assert list(students_of(sort(["a_1_10_x.ipynb", "a_1_9_y.ipynb"]))) == ["a_1_10_x"]
    assert "120 PM" in sort(DOWNLOADS["brightspace"])[0].submission.name


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege on Windows")
def test_a_link_in_a_students_folder_is_not_followed():
    Path("in/a").mkdir()
    Path("in/a/hw.ipynb").write_text(notebook())
    Path("secret").write_text("the secret")
    Path("in/a/data.txt").symlink_to(Path("secret").resolve())
    submission = matches_of("in")[0].submission
    assert list(submission.files_beside(submission.notebooks[0])) == ["hw.ipynb"]


@pytest.mark.parametrize(
    ("entries", "doubt"),
    [
        ({"alderzoë_10233_1_hw.ipynb": "1"}, "named for 10233, but made from the handout of 1"),
        ({"cedarcy_5_1_hw.ipynb": "1"}, "named for cedarcy, but made from the handout of 1"),
        ({"alderzoë_1_1_hw.ipynb": None}, "id is that of 1, but its name is 10233"),
        ({"team3_1_1_hw.ipynb": None}, "id is that of 1, but its name is not"),
        ({"alderzoë_5_1_hw.ipynb": "10233"}, "has another Canvas id"),
        ({"Al Dale_5_assignsubmission_file/a.ipynb": "1"}, "named for Al Dale"),
        (dict.fromkeys(["Zoë Alder.ipynb", "Ann Zoë Alder.ipynb"]), "Another submission"),
        (dict.fromkeys(["Zoë Alder.ipynb", "Zoë Alder Lopez.ipynb"]), "Another submission"),
        ({"zalder and bbirch.ipynb": None}, "could be from 1 or 10233"),
        ({"x.ipynb": "1", "y.ipynb": "1"}, "Another submission"),
        (dict.fromkeys(f"Zoë Alder_{n}_assignsubmission_file/a.ipynb" for n in "12"), "Another"),
    ],
)
def test_where_the_witnesses_disagree_the_teacher_is_asked(entries, doubt):
    matches = sort({name: notebook(handout) for name, handout in entries.items()}, CANVAS)
    assert len(matches) == len(entries)
    for match in matches:
        assert match.student is None
        assert doubt in match.notes[0]


def test_names_in_other_alphabets_and_a_folder_of_late_work():
    class_list = 'Student,ID,Section\n"王, 伟",1,x\n"Sørensen, Åse",2,x\n'
    entries = ["王伟_1_9_hw.ipynb", "late/Ase Sorensen.ipynb", "late/other.ipynb"]
    found = students_of(sort(entries, class_list))
    assert found == {"王伟_1_9_hw": "1", "Ase Sorensen": "2", "other": None}


def test_a_user_name_with_an_underscore_is_not_taken_for_its_ending():
    entry = "HW 1_ann_lee_attempt_2027-01-05-23-30-12_hw.ipynb"
    assert sort({entry: notebook("ann_lee")}, "lee\nann_lee\n")[0].student.key == "ann_lee"
    assert sort([entry], "lee\nann_lee\n")[0].student is None


def test_namesakes_rows_can_be_told_apart():
    entries = dict(DOWNLOADS["gradescope"])
    entries[next(iter(entries))] = GRADESCOPE.replace("Ben Al O'Birch", "Zoë Alder")
    assert list(students_of(sort(entries))) == ["Zoë Alder (007)", "Zoë Alder (bb@example.edu)"]


def test_a_sender_stays_the_same_when_their_folder_gains_a_neighbour():
    batch = ["batch/Zoë Alder.ipynb"]
    before, after = (sort(names, NAMES)[0].submission for names in (batch, [*batch, "x.ipynb"]))
    assert before.senders == after.senders


def test_a_name_outweighs_another_submissions_handout_and_joins_its_own_files():
    entries = dict.fromkeys(["x.ipynb", "bbirch.ipynb", "bbirch final.ipynb"], notebook("1"))
    assert students_of(sort(entries, CANVAS)) == {"bbirch": "1", "x": None}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "One, A\r\n\r\nTwo, B", ["One, A", "Two, B"]),
        ("a.csv", '"One, A"\nTwo', ["One, A", "Two"]),
        ("a.csv", 'Name,Email\n"One, A",a@x\n,\n', ["a@x"]),
        ("a.csv", "Statistics 101, spring\n\nName;ID\nOne;s1\nTwo;\n", ["s1", "Two"]),
        ("a.txt", "Class list\nName\nOne\n", ["One"]),
        ("a.csv", "Surname\tFirst name\nOne\tA\n", ["A One"]),
        ("a.csv", "\ufeff" + CANVAS, ["10233", "1"]),
        ("a.csv", "Identifier,Grade\nParticipant 7,\n", ["Participant 7"]),
        ("a.csv", "Student ID,Name\n1,A\n2,A\nStudent ID,Name\n3,B", ["1", "2", "B"]),
        ("a.csv", "Student Number,Surname,Given name\n7,One,A", ["7"]),
        ("a.csv", "One,1\nTwo,2", "several columns"),
        ("a.csv", b"Zo\xeb", "not UTF-8"),
        ("a.csv", "id\n", "no student"),
        ("a.txt", "s1\ns1", "twice"),
    ],
)
def test_rosters(name, content, expected):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    if isinstance(expected, list):
        assert [student.key for student in roster.read_roster(Path(name))] == expected
    else:
        assert expected in workbench(f"assign hw --roster {name}", 2)


@pytest.mark.slow
def test_nobody_sees_anothers_answer_and_the_teacher_settles_a_doubt():
    Path("class.csv").write_text(f"{CANVAS}Cy Cedar,5,,,Lab 1,,\n", "utf-8")
    workbench("assign hw --roster class.csv")
    wrong = 'def diagnosis():\n    return "shifted", 9'
    hand_in("in/alderzoë_10233_883_hw-1.ipynb", "hw/1/hw.ipynb", diagnosis=wrong)
    hand_in("in/unnamed.ipynb", "hw/5/hw.ipynb", diagnosis=wrong)
    rows = marks()
    doubtful = rows["alderzoë_10233_883_hw-1"]
    assert (doubtful["student"], doubtful["mystery-sampler"]) == ("", "")
    assert (rows["unnamed"]["student"], rows["unnamed"]["student name"]) == ("5", "Cy Cedar")
    assert not any("fault was" in page(name) or "handout of" in page(name) for name in rows)

    write_rows([doubtful | {"student": "nobody known"}])
    assert "not one student on the roster" in workbench("grade hw in", 2)
    write_rows([doubtful | {"student": "10233"}])
    for _ in range(2):  # the answer must outlast the run that uses it
        settled = marks()["alderzoë_10233_883_hw-1"]
        assert [settled[title] for title in ("mystery-sampler", "notes")] == ["0", ""]
        assert "fault was" in page("alderzoë_10233_883_hw-1")
    Path("hw.secret").write_text("another that is long enough")
    assert "not the secret" in workbench("grade hw in", 2)


@pytest.mark.slow
def test_one_notebook_is_marked_whole():
    workbench("assign hw --lesson 2")
    wrong_backward = "def backward(grad, kept, rate):\n    return grad"
    hand_in("in/a/hw.ipynb", neuron_variance=HEAD + "return 0", true_rate="pass")
    hand_in("in/a/hw (1).ipynb", backward=wrong_backward)
    Path("in/a/hw (2).ipynb").write_bytes(Path("hw/hw.ipynb").read_bytes())
    os.utime("in/a/hw.ipynb", (1e9, 1e9))
    shutil.copytree("in/a", "in/tied")
    os.utime(Path("in/tied/hw (1).ipynb").rename("in/tied/Untitled.ipynb"), (1e9, 1e9))
    rows = marks()
    assert list(rows["a"].values())[1:6] == list("11013")
    assert rows["a"]["notes"] == "Of 3 notebooks, the marks are those of hw (1).ipynb."
    assert "Another has the same date" in rows["tied"]["notes"]


@pytest.mark.slow
def test_a_zip_with_damaged_notebooks_and_awkward_names():
    workbench("assign hw --lesson 2")
    good = hand_in("good.ipynb")
    entries = {
        "=1+1;@A1.ipynb": good,
        "<b>Zoë_123_assignsubmission_file_/hw.ipynb": good,
        "cut.ipynb": good[:999],
        "list.ipynb": b"[1]",
        "deep.ipynb": b"[" * 10**5,
        "huge.ipynb": bytes(6 * 10**7),
        "essay.pdf": b"%PDF",
        "receipt.txt": b"",
        "cut/.ipynb_checkpoints/cut.ipynb": good,
    }
    wrapped = {f"class/{name}": content for name, content in entries.items()}
    write_zip("in.zip", wrapped | {"__MACOSX/class/._cut.ipynb": b""})
    rows = marks("grade hw in.zip", trials=True)
    assert rows.pop("'=1+1;'@A1")["total"] == "4"
    assert rows.pop("<b>Zoë_123_assignsubmission_file_")["total"] == "4"
    causes = {"huge": "over 50 MB", "essay.pdf": "no notebook"}
    assert len(rows) == 5
    for name, row in rows.items():
        assert row["total"] == "0"
        assert causes.get(name, "is damaged") in row["notes"]
    assert "&lt;b&gt;Zoë" in page("b_Zoë_123_assignsubmission_file")
    assert "is damaged" in page("cut")


def test_a_zip_that_is_damaged_anywhere_never_gives_a_traceback():
    whole = write_zip("whole.zip", {"a/hw.ipynb": notebook(), "b.ipynb": notebook()})
    damaged = [whole[:place] + b"\xff" + whole[place + 1 :] for place in range(len(whole))]
    outcomes = set()
    for content in [*damaged, whole[:-9], whole[50:], b""]:
        Path("in.zip").write_bytes(content)
        try:
            outcomes |= {bool(match.submission.notebooks) for match in matches_of("in.zip")}
        except ValueError as error:
            outcomes.add(str(error).partition(" (")[0])
    assert outcomes == {True, False, "in.zip is neither a folder nor a whole zip"}
