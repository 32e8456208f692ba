"""Faults that need particular random words: forcing those words, and finding their exact chance."""
