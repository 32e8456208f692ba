"""`compare`: two samples, and no law.

If both follow one law, then given all their values together, any n of them are equally likely to
be the first sample's. Every test rests on that alone, so it is exact for ties and labels too.
"""
