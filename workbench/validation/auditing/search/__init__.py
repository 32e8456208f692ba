"""Searching a kind's parameters for a fault that lives between its listed cases.

The problem. Samplers switch their method at thresholds, so a fault often lives in a window. The
binomial of libstdc++ is biased for means from 8 to about 20, and by so little that it takes a
million draws there to show it. A list of cases cannot hold every window, and a million draws at
each of a hundred inputs would take too long.

The idea. A fault that a million draws would prove makes 300,000 draws look odd: not odd enough to
convict, but odder than most inputs look by chance. So effort follows suspicion.

1. `../ranges.py` spreads inputs over the parameters' ranges, with one in every window.
2. `screening.py` draws a batch at each input, and measures how odd it looks.
3. `rounds.py` keeps the oddest third of the inputs for a larger batch, and then does so again. It
   gives an input that still looks wrong a *confirmation*, which is a full check of fresh draws.
4. After a failure, `regions.py` moves the parameters to find where the fault begins and ends.

Why a sound sampler passes. The oddest of a hundred sound batches looks odd indeed, so a batch that
chose a suspect cannot also judge it. Only confirmations can fail a sampler by statistics. Their
draws are independent of all that chose them, so each is as valid as a check that was planned in
advance. Their number is fixed, and each has its own share of alpha. The screening spends none.

The scheme is our own. Dropping the inputs that look best, round by round, is often called
successive halving.
"""
