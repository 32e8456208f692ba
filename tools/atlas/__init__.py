"""Judge the installed libraries' public samplers, and write docs/atlas.md.

Each call of a sampler is an `Entry`, and goes through these modules in turn.

    calls/         lists the entries, as Python source
    judging.py     gets the validator's report on an entry
    confirming.py  shows each failure again with a witness, a program that uses nothing of ours
    findings.py    groups the confirmed faults, and puts those of ordinary calls first
    page.py        writes the page, with a sentence from `sentences.py` for each fault

`faults.py` holds what passes from the first three to the last two.
"""
