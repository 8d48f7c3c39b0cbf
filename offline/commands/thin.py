from pathlib import Path

import click

from offline.commands.options import present, report_option, seed_option
from offline.commands.trial_output import NEW_TABLE
from offline.tables.writing import write_frame
from offline.thinning.draws import read_draws
from offline.thinning.kernels import PROFILES
from offline.thinning.summary import thin_draws
from stepcue.options import EXISTING_FILE, comma_separated
from stepcue.output import json_option


@click.command("thin")
@click.argument("points", type=EXISTING_FILE)
@click.option("--out", type=NEW_TABLE, required=True, help="Where to write the rows kept: CSV, TSV, Parquet or xlsx.")
@click.option("--size", type=int, metavar="K", help="How many rows to keep.  [default: √n]")
@click.option("--kernel", type=click.Choice(list(PROFILES), case_sensitive=False), default="gaussian")
@click.option("--bandwidth", type=float, help="The kernel's width.  [default: the median distance]")
@click.option("--standardize", is_flag=True, help="Compare each column in units of its own SD.")
@click.option("--only", multiple=True, callback=comma_separated, metavar="COLUMNS", help="Compare just these.")
@click.option("--ignore", multiple=True, callback=comma_separated, metavar="COLUMNS", help="Do not compare these.")
@click.option("--exact-mmd", is_flag=True, help="Sum the MMD over all pairs of points, however long that takes.")
@seed_option
@report_option
@json_option
def command(
    points: Path,
    out: Path,
    size: int | None,
    kernel: str,
    bandwidth: float | None,
    standardize: bool,
    only: list[str] | None,
    ignore: list[str] | None,
    exact_mmd: bool,
    seed: int,
    report: Path | None,
    as_json: bool,
) -> None:
    """Keep a few rows of POINTS, a table of samples such as MCMC draws, that stand for them all.

    Reports their maximum mean discrepancy (MMD) from the whole table, beside that of keeping every (n/K)th row.
    Text, row numbers and a sampler's bookkeeping columns are written out but not compared.
    """
    draws = read_draws(points, only or (), ignore or ())
    result = thin_draws(
        draws, size, kernel=kernel, bandwidth=bandwidth, standardize=standardize, exact_mmd=exact_mmd, seed=seed
    )
    write_frame(draws.table.iloc[result.rows], out)
    present(result, as_json, report)
