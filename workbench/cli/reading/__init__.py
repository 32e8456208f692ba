"""Turning a file and a law's text into the arguments of `wb.check`. Neither is run as code.

This package is an annex: nothing in it is about sampling, and a reader may skip it. It is long
because a misread file gives a wrong verdict on someone's sampler, and the libraries that guess a
table's layout do misread ordinary files without a word. Our rule is that each line of a file is
read as data, refused with its line number, or named in a note. Where a file can be read in two
ways, the reader stops and names the option that decides. docs/files.md lists the cases.

`law.py` parses the law. `inputs.py` opens a file or a pipe, `files.py` picks a reader for it, and
`request.py` holds what readers take and return. `formats.py` knows formats by name and by first
bytes. `files.py` reads NumPy's arrays too. `raw.py` reads raw binary, and `raw_mistakes.py` notices
where --raw cannot be meant. Text passes through five steps:

1. `decoding.py` unpacks and decodes it, as far as -n asks.
2. `text_file.py` finds the separator, and splits the text into rows of cells.
3. `outline.py` finds where the titles and the header end, and the data begins.
4. `table.py` chooses the columns, and reads or refuses each row.
5. `cells.py` turns the chosen cells into numbers or labels.
"""
