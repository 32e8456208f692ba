"""Faults that need particular words: forcing them, measuring their chance, and showing them."""
