"""A module for each lesson, with the checks of its exercises and the drawings that it imports.

A drawing is kept here when its code would teach nothing about sampling. Each module's `CHECKS` maps
an exercise's name to its check, which takes the student's function and raises a `Hint` if that is
wrong. `checks/answers.py` explains the tools that the checks share. Most checks list `mistakes`,
which maps each hint to the result of the mistake that earns it.
"""
