"""What any program needs, and what has nothing to do with sampling."""
