"""The points that thinning kept, among the rest."""

import numpy as np
import pandas as pd

from offline.results.content import Plots
from offline.results.plots import plot
from offline.thinning.points import Rows
from offline.thinning.selection import standard_rows

MAX_SHOWN = 10_000


def kept_points(points: pd.DataFrame, rows: Rows) -> Plots:
    """For each method, the two columns that vary most; or the distribution function, where there is one column."""
    widest = points[points.std(ddof=0).nlargest(2).index].astype(float)
    crowd = widest.sample(min(len(widest), MAX_SHOWN), random_state=np.random.default_rng(0))
    for method, kept in ("Kernel thinning", rows), ("Standard thinning", standard_rows(len(points), len(rows))):
        x, y = [*widest.columns, "share at or below"][:2]
        figure, axes = plot(x, y, height=4)
        if widest.shape[1] == 1:
            axes.ecdf(crowd[x], color="0.7", linewidth=3)
            axes.ecdf(widest[x].iloc[kept])
        else:
            axes.scatter(x, y, data=crowd, s=3, color="0.8", linewidths=0)
            axes.scatter(x, y, data=widest.iloc[kept], s=12, linewidths=0)
        yield f"{method}: the {len(rows):,} points kept (blue), over the input (grey).", figure
