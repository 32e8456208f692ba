"""`compare`: two samples, and no law.

If both follow one law, then given all their draws together, any n of them are equally likely to be
the first sample's. Every test of distribution rests on that alone, so it is exact for ties and
labels too.

`sides` and `drawing` read the samples, and `scales` puts them on one grid. `values` judges single
values, by the tests in `differences`, and `rows/` judges rows. `order` and `thinning` deal with
draws that depend on each other. `judge` makes the report.
"""
