"""Findings and the verdict; above them the terminal, HTML, charts and JSON."""
