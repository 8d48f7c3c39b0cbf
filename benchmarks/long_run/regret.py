"""The long run beside the thesis's sampler and V2's proxy: in six worlds, and in those where its model is wrong."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.long_run.plain_world import PlainWorld
from benchmarks.measuring import expect, real_trial, show
from offline import read_trial
from offline.replay.best import best_rule
from offline.replay.runs import Run
from offline.replay.scenario import Scenario
from offline.replay.stress import WORLDS
from offline.replay.users import SimulatedUsers
from offline.replay.variants import fixed_policy
from offline.replay.world import World
from offline.reward.model import with_terms
from policy import Component, load_study, revise_study

COHORT, DAYS = 91, 90
_DEFAULT = load_study()
THESIS = with_terms(
    _DEFAULT, {part: set(getattr(_DEFAULT.prior, part)) - {"study_day"} for part in ("baseline", "effect")}
)
_X = {"burden": {"mean": 0, "variance": 0.01}}
LONG_RUN = revise_study(
    THESIS,
    history={"recent_sends": {"of": "sent", "decay": 0.95}},
    features={"burden": {"input": "recent_sends", "mean": 8, "sd": 3}},
    prior={part: THESIS.prior.model_dump()[part] | _X for part in ("baseline", "effect")},
    policy={
        "pooling": True,
        "dosage": None,
        "long_run": {"feature": "burden", "discount": 0.99},
        "allocation": {"rule": "ramp", "between": [0.45, 0.7]},
    },
)


def _true_decay(decay: float) -> Callable[[World], World]:
    """A send's later cost keeps its total, and is spread over a shorter or a longer time."""

    def changed(world: World) -> World:
        old, scale = world.fatigue, (1 - decay) / (1 - world.fatigue.decay)
        return replace(
            world, fatigue=old._replace(burden=scale * old.burden, habituation=scale * old.habituation, decay=decay)
        )

    return changed


WRONG_MODELS: dict[str, Callable[[World], World]] = {
    "True decay 0.8": _true_decay(0.8),
    "True decay 0.99": _true_decay(0.99),
    "Twice the burden, past x = 5 only": lambda world: replace(
        world, fatigue=world.fatigue._replace(burden=2 * world.fatigue.burden, onset=5.0)
    ),
    "Baseline falls by 0.01 a day": lambda world: replace(
        world, baseline=world.baseline - 0.01 * world.rows["day"].to_numpy()
    ),
}


def contexts(walking: Path) -> pd.DataFrame:
    """The trial with five points in every day. The file has gaps where the other kind of suggestion was sent."""
    trial = read_trial(walking, THESIS)
    day, slot = divmod(trial.groupby("participant").cumcount(), THESIS.slots_per_day)
    return trial.assign(day=day, slot=slot + 1)


def regrets(
    walking: Path, cohorts: int, v2_users: int, change: Callable[[World], World] = lambda world: world
) -> pd.DataFrame:
    """Mean regret, with a row for each world and a column for each sampler."""
    trial, rows = contexts(walking), {}
    for seed, (name, (effect, burden, habituation, _)) in enumerate(WORLDS.items()):
        conditions = {"effects": [effect], "burden": burden, "habituation": habituation, "heterogeneity": 0.1}
        users = Scenario(users=cohorts * COHORT, cohort=COHORT, days=DAYS, seed=seed, **conditions).draw(trial, THESIS)
        users = replace(users, world=change(users.world))
        with_history = replace(users, world=replace(users.world, study=LONG_RUN))
        plain = PlainWorld(users, v2_users)
        rows[name] = {
            "Fixed 0.6": _regret(users, fixed_policy(THESIS, 0.6, 0.6)),
            "Thesis": _regret(users, Component(THESIS)),
            "Pooled, no feedback": _regret(
                users, Component(revise_study(THESIS, policy={"pooling": True, "dosage": None}))
            ),
            "V2": plain.threshold_gain(best_rule(users).threshold) - plain.v2_gain(LONG_RUN, "burden"),
            "Long run, no ramp": _regret(
                with_history, Component(revise_study(LONG_RUN, policy={"allocation": {"rule": "clip"}}))
            ),
            "Long run": _regret(with_history, Component(LONG_RUN)),
        }
    return pd.DataFrame(rows).T


def _regret(users: SimulatedUsers, policy: Component) -> float:
    return float(Run.of(users, policy).muer.mean())


def _shown(table: pd.DataFrame, label: str) -> pd.DataFrame:
    ratio = table["Long run"] / table[["Thesis", "V2"]].min(axis=1)
    return (
        table.map("{:.3f}".format)
        .assign(**{"Over the better rival": ratio.map("{:.2f}".format)})
        .reset_index(names=label)
    )


def six_worlds() -> None:
    table = regrets(real_trial("walking.csv"), cohorts=48, v2_users=1500)
    better, mean = table[["Thesis", "V2"]].min(axis=1), table.mean()
    expect(mean["Long run"] <= 0.5 * min(mean["Thesis"], mean["V2"]), "the long run halves both rivals' mean regret")
    expect((table["Long run"] <= 1.1 * better).all(), "the long run is within 10% of the better rival in every world")
    show("Regret in six worlds", _shown(pd.concat([table, mean.to_frame("Mean").T]), "World"))


def wrong_models() -> None:
    walking = real_trial("walking.csv")
    table = pd.DataFrame({name: regrets(walking, 16, 400, change).mean() for name, change in WRONG_MODELS.items()}).T
    for name, row in table.iterrows():
        expect(row["Long run"] < min(row["Thesis"], row["V2"]), f"the long run beats both rivals: {name}")
    show("Mean regret over the six worlds, where the sampler's model is wrong", _shown(table, "What is wrong"))
