"""The tests behind `compare`, which has two samples and no law.

The problem. A test of one sample asks how likely its counts are under a known law. Here the law is
unknown, and the question is only whether samples a and b share it.

The idea. *Pool* the draws: take both samples together, and forget which draw came from which. If
both follow one law, and a has n draws, then any n of the pooled draws are equally likely to be a's.
Say that a and b have 100 draws each, and that the 10 largest are all a's. Whatever the law, the
chance of that is (100 / 200) * (99 / 199) * ... * (91 / 191), or about 0.0008. This is the argument
of a permutation test, such as `scipy.stats.permutation_test`. That function tries many random
splits of the pool, whereas we compute or bound the chance, so as to reach p-values far below 1e-6.

The invariant. Every test of distribution rests on that argument alone, so its p-value holds for
any law, with ties and labels too. A test may choose where to look from the pooled draws. If it also
uses who holds which draw, its p-value must pay for all the places that it could have chosen.

The modules, in an order in which to read them:

    comparison    from two samples to a report
    pool          the pooled values, and the p-values that are computed from them
    differences   the tests of two samples of single values
    values        how those tests share alpha, and what a pass would have seen
    rows/         the tests of two samples of rows
    order         whether each sample's draws are independent, as all the above assume
    thinning      samples that come from a Markov chain
    scales        rounding both samples to one grid
    sides         reading arrays, lists and mappings
    drawing       calling a function for a sample

docs/compare.md describes the findings.
"""
