"""Helpers for files, processes, printing and float formats, which have no part in sampling."""
