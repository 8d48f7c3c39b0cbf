"""The definitions, written as plainly as possible, to test against."""

import numpy as np
from scipy.spatial.distance import cdist

KERNELS = {
    "gaussian": lambda r: np.exp(-(r**2) / 2),
    "matern": lambda r: (1 + np.sqrt(3) * r) * np.exp(-np.sqrt(3) * r),
    "imq": lambda r: 1 / np.sqrt(1 + r**2),
}


def gram(x, y, bandwidth, kernel="gaussian"):
    return KERNELS[kernel](cdist(x, y) / bandwidth)


def plain_mmd(x, y, bandwidth, kernel="gaussian"):
    xx, xy, yy = (gram(a, b, bandwidth, kernel).mean() for a, b in ((x, x), (x, y), (y, y)))
    return np.sqrt(max(xx - 2 * xy + yy, 0))


def random_mmd(x, size, bandwidth, kernel="gaussian"):
    """The root mean square MMD of `size` rows drawn without replacement."""
    return np.sqrt((1 - gram(x, x, bandwidth, kernel).mean()) / size * (len(x) - size) / (len(x) - 1))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)
