"""The pipeline of `check`, which turns a user's values into a report.

The data is read in *chunks*. Each chunk is reduced to a *summary*, and summaries add up. The tests
of the battery read the sum, each gives a finding, and the findings make the report.

    pipeline     the ways in: an array, or a function that is called for more draws
    numbers      single numbers against one law; the settings of a check
    rows         whole rows against a structured law, by way of single numbers
    resolution   the grid that the values lie on, to which the law is rounded
    chains       draws that depend on each other, as those of a Markov chain do
    notes        how small a fault a pass would have seen, and what it did not examine
"""
