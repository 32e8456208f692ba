"""The audits of a language model's token sampler, and of speculative sampling.

A token sampler takes rows of logits, applies a temperature and up to three filters (top-k, top-p
and min-p), and draws one token from each row. Unlike the other kinds it has no single right law,
since sound libraries apply those steps in different orders and break ties differently.

    call.py          calls the sampler on a batch of rows
    conventions.py   works out the laws that sound samplers may follow, and those of known mistakes
    tally.py         tests one row's tokens against a family of laws
    judge.py         does so for all the sound conventions, and names the one that fits
    relations.py     tests that rows, calls, seeds and steps do not bear on each other
    logits.py        holds the rows that several files use
    cases.py         chooses the logits, and defines the two kinds
    draws.py         gives plain draws with one law, for a search over the settings

With `reference=`, the user's own function gives the law, for any filter at all.

    reference.py         calls that function, and bounds the laws that rounding leaves open
    reference_judge.py   tests drawn tokens against those bounds, and names a failure's cause
    reference_cases.py   chooses the logits

docs/tokens.md is the user's guide, and lesson 12 derives the filters and speculative sampling.
"""
