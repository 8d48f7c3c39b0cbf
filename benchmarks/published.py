"""Published results on HeartSteps V1, beside ours."""

from pathlib import Path

import pandas as pd

from benchmarks.appendix_c import HELD_OUT, TABLES
from benchmarks.measuring import expect, real_trial, show
from offline import effect, fit, read_trial, simulate
from offline.reward.model import least_squares
from offline.tables.trial import select_participants
from offline.tuning.parameters import Parameters
from policy import load_study

FOLDS = [",".join(map(str, ids)) for ids in HELD_OUT[1:]]
TIMES_LEARNED = 5  # the published code learned from each day five times, which at γ = 1 divides σ² by 5


def replay_table_b1(thesis: Path) -> pd.DataFrame:
    """The 48 Full-model rows, replayed as they were set up."""
    study = load_study()
    trial = read_trial(thesis, study)
    table = pd.read_csv(Path(__file__).with_name("table_b1.csv"), comment="#")
    for index, row in table.iterrows():
        held_out = FOLDS[row["fold"]].split(",")
        training = sorted(set(trial["participant"]) - set(held_out))
        model, testing = least_squares(select_participants(trial, training), study), row["side"] == "test"
        parameters, noise = Parameters(*row[list(Parameters._fields)]), model.noise_variance / TIMES_LEARNED
        tuned = parameters.apply(study, model if testing else None, noise, "fc" in row["variant"])
        replayed = held_out if testing else training
        result = simulate(trial, tuned, participants=replayed, truth_from=training, variant=row["variant"])
        muer = result.to_dict()["muer"]
        table.loc[index, ["our mean", "our sd"]] = muer["mean"], muer["sd"]
    return table


def table_b1() -> None:
    table = replay_table_b1(real_trial("thesis.csv"))
    for kind in ("mean", "sd"):
        gap = (table[kind] - table[f"our {kind}"]).abs()
        print(f"{kind}: largest gap {gap.max():.4f}, median {gap.median():.4f}")
        expect(gap.max() <= 0.01, f"each {kind} of Table B.1 within 0.01")
    table["cell"] = table.apply("{0[our mean]:.3f} ({0[our sd]:.3f}) / {0[mean]:.3f} ({0[sd]:.3f})".format, axis=1)
    show("Ours / published", table.pivot_table("cell", ["variant", "fold"], "side", "first").reset_index())


def regressions() -> None:
    trial, columns = read_trial(real_trial("thesis.csv")), {}
    for (model, batch), published in TABLES.items():
        result = fit(trial[~trial["participant"].isin(map(str, HELD_OUT[batch]))], model=model).to_dict()
        terms = {f"{part}: {name}": term for part in ("effect", "baseline") for name, term in result[part].items()}
        ours = {name: f"{term['estimate']:.4f} ({term['se']:.3f})" for name, term in terms.items()}
        theirs = [f"{estimate:.4f} ({se:.3f})" for estimate, se in zip(*published, strict=True)]
        expect(list(ours.values()) == theirs, f"Appendix C, {model} model, batch {batch}")
        if batch == 0:
            columns |= {
                f"{model.title()}, ours": ours,
                f"{model.title()}, published": dict(zip(ours, theirs, strict=True)),
            }
    show("Tables C.1 and C.5: estimate (SE)", pd.DataFrame(columns).reset_index(names="Term"))


def effects() -> None:
    study = load_study()
    trial, rows = read_trial(real_trial("any.csv"), study), []
    for name, moderators, term, digits, published in [
        ("Average effect", [], "intercept", 4, "0.1312 (0.0674)"),
        ("Effect on day 0", ["day"], "intercept", 4, "0.5074 (0.1505)"),
        ("Its change a day", ["day"], "day", 5, "-0.01848 (0.0061)"),
    ]:
        found = effect(trial, study, controls=["steps_prev_30min"], moderators=moderators).effect.loc[term]
        ours = f"{found['estimate']:.{digits}f} ({found['se']:.4f})"
        expect(ours == published, name)
        rows.append({"Estimate (SE)": name, "Ours": ours, "Reference": published, "p": f"{found['p']:.3f}"})
    show("The effect of any suggestion on log steps", rows)
