"""Classic generators, judged by `Bits` and by dieharder on the same bytes.

classic.cpp   the generators' recurrences
streams.py    the list of generators, and the words that both judges are given
judges.py     runs `wb.check` and dieharder
page.py       words the results as docs/generators.md
"""
