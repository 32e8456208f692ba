"""What the lessons need besides the library: exercise checks, sliders, diagrams and mysteries."""

from workbench.course.card import on_the_card
from workbench.course.demo import Demo, Slider
from workbench.course.exercises import EXERCISES, Outcome, check_exercise
from workbench.course.puzzles import Mystery

__all__ = ["EXERCISES", "Demo", "Mystery", "Outcome", "Slider", "check_exercise", "on_the_card"]
