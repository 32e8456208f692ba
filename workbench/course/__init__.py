"""What the lessons need besides the library: exercise checks, sliders, drawings and mysteries.

`exercises.py` is the way in. It finds each exercise's check in `lessons/`, which has a module for
each lesson, and those checks call a student's function through `checks/`. `edition.py` makes the
students' copies of the notebooks, and `grading/` sets and marks homework.

In a notebook, importing this package also makes the Stop button wait for any import to finish. A
lesson therefore imports it before any library.
"""

# ruff: noqa: E402
from workbench.plumbing.stop_button import guard_every_cell

guard_every_cell()  # This comes before our own imports, which load Matplotlib and SciPy.

from workbench.course.card import on_the_card
from workbench.course.demo import Demo, Slider
from workbench.course.exercises import EXERCISES, Outcome, check_exercise
from workbench.course.puzzles import Mystery

__all__ = ["EXERCISES", "Demo", "Mystery", "Outcome", "Slider", "check_exercise", "on_the_card"]
