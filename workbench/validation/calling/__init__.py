"""Call someone else's function safely, for audits and sweeps.

`inputs.py` builds the function's arguments, in its own array library and dtype. `sampler.py` makes
the call, and deals with whatever comes back: a wrong result, an exception, or nothing at all.
"""
