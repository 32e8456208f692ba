"""A module for each lesson. Its `CHECKS` are its exercises; its notebook imports the rest."""
