"""The audits of dropouts, fn(x, rate), which give y or (y, backward).

A dropout sets each element of x to 0 with chance `rate`, and usually divides the others by 1 -
rate. Its *mask* says which elements were kept. The audit is not given the mask, but passes an x
with no zeros, and so can read the mask from y. That splits the work in two: the values must be
right for the mask, which needs no statistics, and the mask's elements must be independent coins.

Alpha dropout and Gaussian dropout are other *variants* of the same idea. Each draws some *noise*
for every element, a coin or a normal factor, and the noise can be read from y. So all three share
their cases, and a variant says only how to read its noise and what law that should follow.

    call.py           makes one call, and gets its gradient
    variant.py        what the cases need to know of a variant
    masks.py          the variants that keep or drop, and the ordinary dropout among them
    alpha.py          alpha dropout
    gaussian.py       Gaussian dropout
    cases.py          judges the noise, and defines the three kinds
    shared_masks.py   does the same where a `noise_shape` says that elements share their noise
    gradients.py      the cases about the backward pass
    inference.py      the case in which the dropout is told to be off
    draws.py          the noise as plain draws, for forced words and for any rate

Lesson 02 derives dropout, and docs/audit-dropout.md is the user's guide.
"""
