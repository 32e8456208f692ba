"""Homework: handouts go out, and each answer is run in one process and judged in another."""
