"""Judge the installed libraries' public samplers, and write docs/atlas.md and atlas-beyond.md.

Each call of a sampler is an `Entry`, and goes through these modules in turn.

    calls/         lists the entries, as source in each library's language
    judging.py     gets the validator's report on an entry
    confirming.py  shows each failure again with a witness, a program that uses nothing of ours
    findings.py    groups the confirmed faults, and puts those of ordinary calls first
    page.py        writes the page, with a sentence from `sentences.py` for each fault

`faults.py` holds what passes from the first three to the last two. `libraries.py` lists the
libraries, and `languages/` writes and runs the programs in Python, C++ and JavaScript.
"""
