"""Ways to draw directions, rotations, t vectors and Wishart matrices, right and wrong."""

import numpy as np
from scipy.spatial.transform import Rotation


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def on_the_sphere(height, angle):
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), height], axis=-1)


def around_the_pole(g, n, kappa, dtype="f8"):
    """Von Mises-Fisher vectors around (0, 0, 1), by inverting the CDF of the cosine."""
    u, turn = 1 - g.random(n, dtype), g.random(n, dtype)
    cosine = np.maximum(1 + np.log(u + (1 - u) * float(np.exp(-2 * kappa))) / kappa, -1)
    return on_the_sphere(cosine, 2 * np.pi * turn)


def q_of(matrices, fix_signs=True):
    q, r = np.linalg.qr(matrices)
    return q * np.sign(np.diagonal(r, 0, 1, 2))[:, None] if fix_signs else q


def as_rotations(matrices):
    matrices[:, :, 0] *= np.sign(np.linalg.det(matrices))[:, None]
    return matrices


def from_quaternions(quaternions):
    w, x, y, z = unit(quaternions).T
    entries = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return np.moveaxis(np.array(entries), -1, 0)


def from_euler_angles(g, n, axes="zyz"):
    return Rotation.from_euler(axes, g.uniform(0, 2 * np.pi, (n, 3))).as_matrix()


def student(g, n, root, df, chi_squares=1):
    normals = g.normal(size=(n, len(root))) @ root.T
    return normals / np.sqrt(g.chisquare(df, (n, chi_squares)) / df)


def bartlett(g, n, root, degrees, dtype="f8"):
    """Wishart matrices, if `root` is a root of the scale and `degrees` is df, df - 1, ..."""
    each = np.arange(len(root))
    factors = np.tril(g.normal(size=(n, *root.shape)))
    factors[:, each, each] = np.sqrt(g.chisquare(degrees, (n, len(root))))
    factors = root.astype(dtype) @ factors.astype(dtype)
    return factors @ factors.swapaxes(1, 2)
