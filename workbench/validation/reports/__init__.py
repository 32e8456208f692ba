"""What the validator returns, and the ways to show and keep it.

Read `findings.py` first, for one row of a report, and then `verdict.py`, for what the rows add up
to. `charts.py` draws a report, `markdown.py` writes it for a bug tracker, `stored.py` and
`schema.py` save and load it, and `report.py` puts all of these behind the class that users see.
`versions.py` and `repeating.py` add what a stranger needs in order to see a failure again.
"""
