"""The machinery that every Numba kernel shares."""
