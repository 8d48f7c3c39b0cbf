"""The 48 Full-model rows of the thesis's Table B.1, replayed as they were set up, beside the published values."""

from pathlib import Path

import click
import pandas as pd

from benchmarks.measuring import data_option, show
from offline import read_trial, simulate
from offline.reward.model import least_squares
from offline.tables.trial import select_participants
from offline.tuning.parameters import Parameters
from policy import load_study

HELD_OUT = (
    "5,8,9,11,12,19,23,25,26,32,34,37",
    "1,3,6,7,10,13,14,15,20,24,30,33",
    "2,4,16,17,18,21,22,27,28,29,31,35,36",
)
TIMES_LEARNED = 5  # the published code learned from each day five times, which at γ = 1 divides σ² by 5


def table_b1(data: Path) -> pd.DataFrame:
    study = load_study()
    trial = read_trial(data / "thesis.csv", study)
    table = pd.read_csv(Path(__file__).with_name("table_b1.csv"), comment="#")
    for index, row in table.iterrows():
        held_out = HELD_OUT[row["fold"]].split(",")
        training = sorted(set(trial["participant"]) - set(held_out))
        fit, testing = least_squares(select_participants(trial, training), study), row["side"] == "test"
        parameters = Parameters(*row[list(Parameters._fields)])
        tuned = parameters.apply(
            study, fit if testing else None, fit.noise_variance / TIMES_LEARNED, "fc" in row["variant"]
        )
        replayed = held_out if testing else training
        muer = simulate(trial, tuned, participants=replayed, truth_from=training, variant=row["variant"]).to_dict()[
            "muer"
        ]
        table.loc[index, ["our mean", "our sd"]] = muer["mean"], muer["sd"]
    return table


@click.command()
@data_option
def main(data: Path) -> None:
    table = table_b1(data)
    for kind in ("mean", "sd"):
        gap = (table[kind] - table[f"our {kind}"]).abs()
        print(f"{kind}: largest gap {gap.max():.4f}, median {gap.median():.4f}")
    table["cell"] = table.apply("{0[our mean]:.3f} ({0[our sd]:.3f}) / {0[mean]:.3f} ({0[sd]:.3f})".format, axis=1)
    show("Ours / published", table.pivot_table("cell", ["variant", "fold"], "side", "first").reset_index())


if __name__ == "__main__":
    main()
