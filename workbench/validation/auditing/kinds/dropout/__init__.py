"""The audit of a dropout, fn(x, rate), which gives y or (y, backward).

A dropout sets each element of x to 0 with chance `rate`, and usually divides the others by 1 -
rate. Its *mask* says which elements were kept. The audit is not given the mask, but passes an x
with no zeros, and so can read the mask from y. That splits the work in two.

    call.py           checks one call's values and gradient, which needs no statistics
    cases.py          judges the masks, whose elements should be independent coins
    shared_masks.py   does the same where a `noise_shape` says that elements share their coins

Lesson 02 derives dropout.
"""
