"""Laws that are stated by a log density or a log mass, and have no CDF until we integrate one.

    laws.py           `Density` and `Mass`, and how they become the `Law`s that the tests ask
    functions.py      calling the user's function, whichever library it is written in
    reach.py          how far out a function of whole numbers can be asked
    quadrature.py     cutting the line into panels, on each of which the integral is known
    panels.py         one panel: its polynomial, or its power law
    table.py          the CDF and the quantiles that the panels add up to
    distribution.py   that table as a frozen law, and as a staircase
    batches.py        a stated law for each element of an array
    torch_copy.py     a private copy of a `torch.distributions` object, which works in float64
    torch_numbers.py  such an object whose draws are single numbers
    torch_rows.py     such an object whose draws are vectors or matrices
    stacks.py         a batch of laws of rows
    mapped.py         judging rows that an exact map turns into uniforms
    mapped_families.py  three of torch's laws that have such a map

`judging/widening.py` allows for the error of the integral. docs/densities.md is the user's page.
"""
