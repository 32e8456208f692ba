"""The time to mark a class of 120, on the seven exercises of lessons 2 and 4.

Each student hands in the handout with the model answers, and has a hidden check and a mystery, so
every notebook is run twice. The target is five minutes. Whole lessons are timed too, on a tenth of
the class, since all their experiments have to run.
"""

import csv
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workbench.course import edition
from workbench.course.grading import assignment

STUDENTS = [f"s{number}" for number in range(120)]
LESSONS = 2, 4
TARGET_SECONDS = 300
HIDDEN_CHECK = """import numpy as np

def check(answer):
    assert np.isclose(answer(np.ones(4), np.ones(4), 0.5), 4)
"""


def workbench(folder, words):
    """The seconds that the command takes."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "workbench", *words.split()]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def filled_in(handout):
    answers = {f"def {task.function}(": task.source for task in assignment.of_lessons(LESSONS)}
    answers["def diagnosis("] = 'def diagnosis():\n    return "repeats", 1'  # which is wrong
    notebook = json.loads(handout.read_bytes())
    for cell in notebook["cells"]:
        for opening, answer in answers.items():
            if opening in "".join(cell["source"]):
                cell["source"] = answer
    return json.dumps(notebook)


def mark(folder, homework, submissions):
    seconds = workbench(folder, f"grade {homework} {submissions} --csv {submissions}.csv")
    with Path(folder, f"{submissions}.csv").open(encoding="utf-8-sig") as file:
        totals = [row["total"] for row in csv.DictReader(file)]
    print(f"{len(totals)} {submissions}: {seconds:.0f} s, and {totals.count('7')} have 7 marks")
    assert set(totals) == {"7"}
    return seconds


def main(folder):
    for name in ("private", "handouts", "lessons"):
        (folder / name).mkdir()
    (folder / "private" / "neuron-variance.py").write_text(HIDDEN_CHECK)
    (folder / "class.txt").write_text("\n".join(STUDENTS))
    lessons = " ".join(f"--lesson {number}" for number in LESSONS)
    workbench(folder, f"assign hw {lessons} --private private --roster class.txt")
    workbench(folder, f"assign plain {lessons}")
    for student in STUDENTS:
        handed_in = folder / "handouts" / f"{student}.ipynb"
        handed_in.write_text(filled_in(folder / "hw" / student / "hw.ipynb"))
    for student in STUDENTS[::10]:
        (own := folder / "lessons" / student).mkdir()
        for number in LESSONS:
            shutil.copy(edition.lessons()[number], own)
    seconds = mark(folder, "hw", "handouts")
    mark(folder, "plain", "lessons")
    return seconds > TARGET_SECONDS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(main(Path(name)))
