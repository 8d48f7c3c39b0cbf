"""Kernel thinning: a few points that stand for many.

`selection.thin` calls `halving` (kernel halving and Compress) and then `swapping`; `discrepancy.mmd` measures the
result. All of them get their kernel values from `kernels`. `draws` and `summary` put them to work on a file.
"""

from offline.thinning.discrepancy import mmd
from offline.thinning.selection import thin

__all__ = ["mmd", "thin"]
