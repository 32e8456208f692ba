"""What to tell a user who passes one of SciPy's multivariate objects that we cannot judge."""

from typing import Any

from scipy import stats

#: SciPy defines all its multivariate families, and their frozen forms, in one module.
_MODULE = type(stats.dirichlet).__module__
#: The families that have a reader, with the parameters that freeze each.
_PARAMETERS = {
    "dirichlet": "alpha",
    "invwishart": "df, scale",
    "matrix_normal": "mean, rowcov, colcov",
    "multinomial": "n, p",
    "multivariate_hypergeom": "m, n",
    "multivariate_normal": "mean, cov",
    "multivariate_t": "loc, shape, df",
    "ortho_group": "dim",
    "special_ortho_group": "dim",
    "uniform_direction": "dim",
    "vonmises_fisher": "mu, kappa",
    "wishart": "df, scale",
}


def refuse_if_multivariate(law: Any) -> None:
    """Raise a TypeError if `law`, which no reader recognised, is multivariate and SciPy's."""
    if type(law).__module__ != _MODULE:
        return
    family = type(law).__name__.removesuffix("_gen").removesuffix("_frozen")
    if family in _PARAMETERS:
        raise TypeError(f"law needs its parameters: write {family}({_PARAMETERS[family]})")
    raise TypeError(
        f"law is SciPy's {family}, which cannot be judged. Check one number from each draw against "
        "that number's own law, or pass such numbers from your draws and from SciPy's rvs to "
        f"wb.compare. Of SciPy's multivariate laws, these can be judged: {', '.join(_PARAMETERS)}"
    )
