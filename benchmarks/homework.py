"""The time to mark a class: 120 submissions of lessons 2 and 4, with the model answers."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workbench.course import edition

STUDENTS = 120

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for student in range(STUDENTS):
            (own := Path(folder, "in", f"s{student}")).mkdir(parents=True)
            for number in (2, 4):
                shutil.copy(edition.lessons()[number], own)
        for words in ("assign hw --lesson 2 --lesson 4", "grade hw in"):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "workbench", *words.split()], cwd=folder, check=True
            )
        full = Path(folder, "marks.csv").read_text("utf-8-sig").count(",7,")
    print(f"{time.perf_counter() - start:.0f} s, and {full} of {STUDENTS} have full marks")
