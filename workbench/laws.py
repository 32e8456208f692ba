"""Laws that SciPy lacks, for `workbench.check` and for a `workbench.Kind`."""

from workbench.validation.laws.stated.laws import Density, Mass
from workbench.validation.laws.structured.bits import Bits
from workbench.validation.laws.structured.permutation import Permutation
from workbench.validation.laws.structured.without_replacement import WithoutReplacement

__all__ = ["Bits", "Density", "Mass", "Permutation", "WithoutReplacement"]
