"""The marks, the feedback and the gradebook: no edit is lost, and no finished marking."""

import errno
import os
import re
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from workbench.course import Outcome, edition
from workbench.course.grading import feedback, roster
from workbench.course.grading import marks as marks_module
from workbench.course.grading.assignment import Assignment
from workbench.course.grading.downloads import File, Sender
from workbench.course.grading.gradebook import Gradebook
from workbench.course.grading.marking import Journal, Marked
from workbench.course.grading.marks import MarksFile
from workbench.course.grading.matching import Match
from workbench.course.grading.submissions import Notebook, Submission, Upload

from classroom import (
    CHECK,
    HEAD,
    hand_in,
    marks,
    need_confinement,
    page,
    read_rows,
    run_grade,
    workbench,
    write_rows,
)
from support import ROOT

ANN, BOB = roster.Student("202712345601", "Ann Lee"), roster.Student("2", "Bob Ray")


def marked(name, digits, *remarks, student=None, content="same"):
    upload = Upload(File(("hw.ipynb",), 0, 0, Path()), name)
    notebooks = [Notebook(upload, [], None, {}, content)]
    submission = Submission([Sender(name)], [upload], False, notebooks, is_anonymous=name == "hw")
    match = Match(submission, student)
    statuses = ("correct" if digit == "1" else "wrong" for digit in digits)
    outcomes = {title: Outcome(title, status) for title, status in zip("xy", statuses, strict=True)}
    return Marked(match, outcomes, dict.fromkeys("xy", ""), list(remarks))


def open_marks(homework="hw", exercises="xy"):
    return MarksFile(Path("marks.csv"), homework, exercises, roster.Roster([ANN, BOB]))


def write(*all_marked, homework="hw"):
    return open_marks(homework).write(list(all_marked))[1]


def columns(*titles, delimiter=","):
    return [[row[title] for title in titles] for row in read_rows(delimiter=delimiter)]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_edits_outlast_any_number_of_runs_and_the_rest_follows_the_marking(delimiter):
    write(marked("007", "00"), marked("b", "00", "Late."), marked("c", "11"))
    a, b, c = read_rows()
    a |= {"submission": "7", "x": "0,5", "y": "0.00", "mine": "=A1"}  # as a spreadsheet saves it
    b |= {"total": "9", "notes": "Late. Excused.", "y": "1"}
    write_rows([c, b, {"submission": "on paper", "total": "2"}, a], delimiter)
    for digits in ("11", "00", "01"):
        write(marked("007", digits), marked("b", digits, "Late.", "New."), marked("c", digits))
    assert columns("submission", "x", "y", "total", "notes", "mine", delimiter=delimiter) == [
        ["007", "0,5", "1", "1.5", "", "=A1"],
        ["b", "0", "1", "9", "Late. Excused. New.", ""],
        ["c", "0", "1", "1", "", ""],
        ["on paper", "", "", "2", "", ""],
    ]
    assert not Path("marks.1.csv").exists()


def test_rows_of_another_batch_are_kept_if_edited_and_else_set_aside():
    write(marked("a", "00"), marked("b", "00"))
    a, b = read_rows()
    write_rows([a | {"x": "1"}, b])
    before = Path("marks.csv").read_bytes()
    assert "marks.1.csv" in write(marked("late", "11"))[-1]
    assert columns("submission", "x") == [["late", "1"], ["a", "1"]]
    assert Path("marks.1.csv").read_bytes() == before


def test_a_row_copied_as_a_pattern_is_a_new_row():
    write(marked("a", "00"))
    (a,) = read_rows()
    write_rows([a | {"submission": "b", "student": "b", "x": "1", "total": "1"}, a])
    table = open_marks()
    assert table.rulings([marked("a", "00").match.submission]) == {}
    assert table.added_totals() == [("b", None, 1)]
    write(marked("a", "00"))
    assert columns("submission", "x") == [["a", "0"], ["b", "1"]]


def test_odd_edits_are_understood_or_named():
    write(marked("a", "00"))
    (a,) = read_rows()
    write_rows([{title.title(): cell for title, cell in (a | {"x": "0.5"}).items()}])
    write(marked("a", "10"))
    assert columns("x", "notes") == [
        ["0.5", "Your mark for x stands, though the answer is correct."]
    ]
    for row, cause in (
        (a | {"x": "yes"}, "'yes' as the x of a"),
        ({title: a[title] for title in a if title != "y"}, "no column 'y'"),
    ):
        write_rows([row])
        with pytest.raises(ValueError, match=cause):
            write(marked("a", "00"))


def test_no_edit_and_no_added_row_is_carried_to_another_homework():
    write(marked("a", "00"))
    write_rows([read_rows()[0] | {"x": "1"}, {"student": "2", "total": "2"}])
    before = Path("marks.csv").read_bytes()
    messages = write(marked("a", "00"), marked("b", "00", student=BOB), homework="resit")
    assert columns("submission", "x", "total") == [["a", "0", "0"], ["b", "0", "0"]]
    assert Path("marks.1.csv").read_bytes() == before
    assert "only in that copy" in messages[-1]


def test_a_homework_that_shares_one_exercise_is_another_homework():
    write(marked("a", "00"))
    assert "marks.1.csv" in open_marks(exercises="xz").write([])[1][0]


def test_an_edit_follows_its_student_to_a_file_with_a_new_name():
    write(marked("Ann Lee", "00", student=ANN))
    write_rows([read_rows()[0] | {"x": "0.5", "notes": "Half."}])
    write(marked("Ann Park v2", "01", student=ANN, content="new"))
    assert columns("submission", "x", "total", "notes") == [["Ann Park v2", "0.5", "1.5", "Half."]]


def test_an_edit_never_reaches_another_student_whose_file_has_the_same_name():
    write(marked("hw", "11"))
    write_rows([read_rows()[0] | {"x": "0", "student": "2"}])
    same, other = marked("hw", "11"), marked("hw", "11", student=ANN, content="Ann's")
    assert open_marks().rulings([same.match.submission]) == {"hw": "2"}
    assert open_marks().rulings([other.match.submission]) == {}
    write(other)
    assert columns("student", "x") == [[ANN.key, "1"], ["2", "0"]]


def test_an_added_row_joins_work_that_comes_later_and_the_teacher_is_told():
    write(ann := marked("a", "00", student=ANN))
    write_rows([*read_rows(), {"student": "Bob Ray", "total": "0", "notes": "Nothing came."}])
    messages = write(ann, marked("b", "11", student=BOB))
    assert columns("student", "x", "total", "notes")[1:] == [["2", "1", "0", "Nothing came."]]
    assert "Your total stands, though it is not the sum of the marks: 'b'" in messages
    assert "A row that you added is now one with that student's work: 'b'" in messages

    write_rows([*read_rows(), {"student": "2", "total": "1"}])
    before = Path("marks.csv").read_bytes()
    with pytest.raises(ValueError, match="two rows for b, with '0' and '1' as the total"):
        write(ann, marked("b", "11", student=BOB))
    assert Path("marks.csv").read_bytes() == before


def test_an_added_row_needs_a_total_or_every_mark():
    write(marked("a", "00"))
    (a,) = read_rows()
    write_rows([a, {"student": "2", "x": "1", "y": "0.5"}, {"submission": "Ann Lee", "x": "1"}])
    assert open_marks().added_totals() == [("2", BOB, 1.5), ("Ann Lee", ANN, None)]
    write_rows([a, {"student": "2", "total": "2/2"}])
    with pytest.raises(ValueError, match="'2/2' as the total of 2"):
        open_marks()


def test_a_sort_that_leaves_out_the_stamps_is_refused():
    write(marked("a", "00"), marked("b", "11"))
    a, b = read_rows()
    write_rows([b | {"as graded": a["as graded"]}, a | {"as graded": b["as graded"]}])
    with pytest.raises(ValueError, match="undo the sort"):
        open_marks()


@pytest.mark.parametrize("shortened", ["2.02712E+11", "2,02712E+11"])
def test_a_long_id_that_excel_has_shortened_is_no_edit(shortened):
    write(ann := marked(ANN.key, "00", student=ANN))
    write_rows([read_rows()[0] | {"submission": shortened, "student": shortened, "x": "1"}])
    assert open_marks().rulings([ann.match.submission]) == {}
    write(ann)
    assert columns("submission", "student", "x") == [[ANN.key, ANN.key, "1"]]


def test_a_file_that_cannot_be_merged_is_never_lost():
    Path("marks.csv").write_text(old := "submission,x,y,total,notes\na,1,1,2,by hand\n")
    write(marked("a", "00"))
    assert Path("marks.1.csv").read_text() == old
    Path("marks.csv").write_bytes(b"Zo\xeb")
    with pytest.raises(ValueError, match="save it as CSV UTF-8"):
        write(marked("a", "00"))


def test_stored_marks_a_stored_journal_and_a_stored_roster_of_version_1_open():
    data = ROOT / "tests" / "data"
    Path("marks.csv").write_bytes((data / "marks_v1.csv").read_bytes())
    write(marked("a", "01"))
    assert columns("x", "y", "total") == [["0.5", "1", "1.5"]]
    judgement = Journal(data / "journal_v1.jsonl").find("key")
    assert judgement.outcomes == {"x": Outcome("x", "wrong", "A hint.", b"png")}
    Path("hw.roster.json").write_bytes((data / "roster_v1.json").read_bytes())
    assert roster.load_details(Path("hw"), ["s1", "s2"]) == [
        roster.Student("s1", "Zoë Alder", ("s1", "za@example.edu")),
        roster.Student("s2"),
    ]


def test_old_pages_go_and_edited_ones_are_kept():
    def write_pages(*all_marked):
        questions = feedback.questions_in(Path(), dict.fromkeys("xy", ""))
        pages = [feedback.render(m, questions, dict.fromkeys("xy", ""), "") for m in all_marked]
        feedback.write_pages(Path("in"), [m.match.submission.name for m in all_marked], pages)

    write_pages(*(marked(name, "00") for name in ("gone", "changed", "same", "edited and gone")))
    for name in ("changed", "same", "edited_and_gone"):
        with Path(f"in/{name}.html").open("a") as file:
            file.write("See me.")
    Path("in/mine.html").write_text("The teacher's own page.")
    write_pages(marked("changed", "01"), marked("same", "00"))
    edited = {path.stem: "See me." in path.read_text("utf-8") for path in Path("in").iterdir()}
    assert edited == {"changed": False, "same": True, "mine": False}
    kept = sorted(path.name for path in Path("in-earlier").iterdir())
    assert kept == ["changed.1.html", "edited_and_gone.1.html"]


def test_no_question_shows_raw_latex_in_feedback():
    workbench("assign hw " + " ".join(f"--lesson {n}" for n in range(len(edition.lessons()))))
    questions = feedback.questions_in(Path("hw"), Assignment.load(Path("hw")).functions)
    assert "<mtable" in questions["undo-philox-round"].html
    for name, question in questions.items():
        assert question.html, name
        assert not re.search(r"&amp;|\\|\$", question.html), name


CANVAS = (
    "\ufeffStudent;ID;Section;HW 1 (51);HW 2 (52);Current Score\r\n"
    ";;;Manual Posting;;\r\n"
    "    Points Possible;;;10,00;5,00;(read only)\r\n"
    "Alder, Zoë;1;Lab;{};4,00;80\r\n"
    "Birch, Ben;2;Lab;EX;;\r\n"
    "Cedar, Cy;3;Lab;7,00;;\r\n"
)
WORKSHEET = (
    "Identifier,Full name,Grade,Maximum Grade,Last modified (grade),Feedback comments\r\n"
    'Participant 7,Zoë Alder,{},100.00,-,"Two\nlines"\r\n'
)
MOODLE = (
    "First name,Last name,Email address,Assignment: HW1 (Real),Course total (Real)\r\n"
    "Zoë,Alder,za@example.edu,{},-\r\n"
)


def fill(export, column=None, homework="hw1"):
    Path("export.csv").write_bytes(export.encode())
    gradebook = Gradebook(Path("export.csv"), column, homework, 4)
    gradebook.joined_with([roster.Student("Zoë Alder"), roster.Student("Ben Birch")])
    gradebook.write(Path("filled.csv"), {"Zoë Alder": 3, "Ben Birch": 4})
    assert Path("export.csv").read_bytes() == export.encode()
    return Path("filled.csv").read_bytes().decode()


@pytest.mark.parametrize(("export", "grade"), [(CANVAS, "7,5"), (WORKSHEET, "75"), (MOODLE, "3")])
def test_one_cell_of_a_gradebook_is_filled_on_its_columns_scale(export, grade):
    assert fill(export.format("")) == export.format(grade)
    assert fill(export.format(""), "HW 1") == export.format(grade)


@pytest.mark.parametrize(("maximum", "grade"), [("1,002.00", "751.5"), ("1.002,00", "751,5")])
def test_a_maximum_may_have_its_thousands_grouped(maximum, grade):
    export = CANVAS.replace("10,00", maximum)
    assert fill(export.format("")) == export.format(grade)


def test_a_gradebooks_column_is_chosen_or_added_but_never_guessed():
    with pytest.raises(ValueError, match=r"--column: one of 'HW 1 \(51\)', 'HW 2 \(52\)'"):
        fill(CANVAS.format(""), homework="hw")
    assert "Zoë;1;Lab;;3,75;80" in fill(CANVAS.format(""), "hw 2")
    added = fill(CANVAS.format(""), "Dropout").splitlines()
    assert [line.split(";")[5] for line in added] == ["Dropout", "", "4", "3", "4", ""]
    with pytest.raises(ValueError, match="not a gradebook"):
        fill("a,b\n1,2\n")


@pytest.mark.slow
def test_a_teachers_edit_reaches_the_feedback_and_the_gradebook():
    workbench("assign hw1 --lesson 2")
    handout = Path("hw1/hw1.ipynb")
    handout.write_text(handout.read_text("utf-8").replace("Exercise 2", "Exercise 1b"), "utf-8")
    hand_in("in/alderzoë_1_9_hw.ipynb", handout, neuron_variance=HEAD + "return 0" + CHECK)
    hand_in("in/stranger_8_9_hw.ipynb", handout)
    Path("in/cedarcy_3_9_hw.ipynb").write_text("cut short")
    Path("export.csv").write_bytes(CANVAS.format("").encode())
    rows = marks(words := "grade hw1 in --gradebook export.csv")
    assert Path("marks-gradebook.csv").read_bytes() == CANVAS.format("7,5").encode()
    text = " ".join(page("alderzoë_1_9_hw").split())
    assert "Exercise 1b: no mark" in text
    assert "<strong>The noise that a neuron feels.</strong>" in text
    assert "<math" in text

    on_paper = {"student": "Cy Cedar", "total": "2"}
    write_rows([rows["alderzoë_1_9_hw"] | {"neuron-variance": "0.5"}, on_paper])
    assert "edits to 2 cells." in run_grade(words)
    assert (
        Path("marks-gradebook.csv").read_bytes()
        == CANVAS.format("8,75").replace("7,00", "5").encode()
    )
    assert "Alder, Zoë: 3.5 of 4" in page("alderzoë_1_9_hw")
    assert "0.5, from your teacher" in page("alderzoë_1_9_hw")


@pytest.mark.slow
def test_a_full_disk_at_the_end_loses_no_marking(monkeypatch):
    def full_disk(path, _):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    workbench("assign hw --lesson 2")
    for name in "ab":
        hand_in(f"in/{name}.ipynb")
    with monkeypatch.context() as patch:
        patch.setattr(marks_module, "write_whole", full_disk)
        assert "Run the same command to go on" in run_grade(status=2)
    with Path("marks.csv.unfinished").open("a") as journal:
        journal.write('\n{"format": "workbench.jour')
    hand_in("in/b.ipynb", neuron_variance="pass")
    assert "had marked 1 notebook." in run_grade()
    assert columns("total") == [["4"], ["3"]]
    assert not Path("marks.csv.unfinished").exists()


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="Ctrl-C cannot be sent to one process on Windows")
def test_ctrl_c_keeps_what_is_marked():
    need_confinement()
    workbench("assign hw --lesson 2")
    hand_in("in/a.ipynb")
    hand_in("in/b.ipynb", after=["__import__('time').sleep(999)"])
    words = "grade hw in --timeout 999"
    command = [sys.executable, "-m", "workbench", *words.split(), "--jobs", "1"]
    # A job in the background ignores Ctrl-C, and so would its child.
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=heed_ctrl_c
    ) as grade:
        while not Path("marks.csv.unfinished").exists():
            assert grade.poll() is None
            time.sleep(0.1)
        os.killpg(grade.pid, signal.SIGINT)
        message = grade.communicate(timeout=120)[1]
    assert "What is marked is kept" in message
    assert "Traceback" not in message
    hand_in("in/b.ipynb", after=["pass"])
    assert "had marked 1 notebook." in run_grade(words)
    assert columns("total") == [["4"], ["4"]]
