"""The audit of a dropout, fn(x, rate), which gives y or (y, backward)."""
