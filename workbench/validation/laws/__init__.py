"""Laws: what the data is supposed to follow.

Start with `base.py`, the interface through which every test sees a law of single numbers.
`continuous.py`, `lattice.py` and `tables.py` implement that interface, the last two on top of
`discrete.py`. `reading.py` chooses among them for the user's `law` argument, with `families.py` for
SciPy's distributions. Laws of whole rows are in `structured/`, and `bit_relations.py` serves both
raw bits and wide laws of integers. `stated/` integrates the laws that come as a log density, as
torch's distributions do. docs/laws.md lists what users may pass.
"""
