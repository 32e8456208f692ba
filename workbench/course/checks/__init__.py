"""Calling a student's function and judging its replies, for every lesson's checks."""
