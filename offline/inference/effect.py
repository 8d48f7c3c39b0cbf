"""Did suggestions work? The causal excursion effect, by weighted and centred least squares (Boruvka et al. 2018)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.inference.clusters import ClusteredRegression, Floats, cluster_starts
from offline.inference.intervals import p_text, t_table
from offline.inference.scale import require_variation, rewards, scale_name
from offline.inference.terms import listed, term_columns
from offline.results.result import Result
from offline.reward.model import informative
from offline.tables.trial import as_trial, participant_starts, select_participants
from policy import Study
from stepcue.errors import StepcueError
from stepcue.progress import progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def effect(
    trial: pd.DataFrame,
    study: Study | None = None,
    *,
    controls: Iterable[str] = (),
    moderators: Iterable[str] = (),
    participants: Iterable[object] | None = None,
    reference_probability: float | None = None,
) -> "Effect":
    """Estimate what a suggestion does to the next outcome, at decision points where the participant was available.

    Parameters
    ----------
    trial
        A trial table. Its probabilities may differ from row to row.
    study
        Gives the features and the outcome's transform. Without it the outcome is taken as it stands.
    controls
        Features or columns that predict the outcome. They narrow the interval, and need not be a correct model.
    moderators
        Features or columns on which the effect may depend. They are controls too.
    participants
        Use only these.
    reference_probability
        The probability on which actions are centred. By default the mean logged one.

    Examples
    --------
    >>> from offline import sample_trial
    >>> from policy import load_study
    >>> trial = sample_trial(participants=200)
    >>> result = effect(trial, load_study(), controls=["steps_prev_30min"], moderators=["study_day"])
    >>> list(result.effect.index), bool(result.effect["high"]["study_day"] < 0)
    (['intercept', 'study_day'], True)
    """
    if reference_probability is not None and not 0 < reference_probability < 1:
        raise StepcueError(f"the reference probability is {reference_probability}; expected a number between 0 and 1")
    trial = select_participants(as_trial(trial, study), participants)
    with progress("Estimating the effect"):
        moderating = term_columns(trial, study, listed(moderators))
        controlling = moderating | term_columns(trial, study, [n for n in listed(controls) if n not in moderating])
        used, left_out = _usable(trial, moderating)
        starts = cluster_starts(participant_starts(trial), used)
        action, probability = (trial[name].to_numpy()[used] for name in ("action", "probability"))
        if action.sum() in (0, len(action)):
            raise StepcueError(
                f"{action.sum():,} of the {len(action):,} randomized decision points with an outcome had a suggestion; "
                "an effect needs some with one and some without"
            )
        reward = rewards(trial, study)[used]
        require_variation(reward)
        reference = float(reference_probability or probability.mean())
        columns = [values[used] for values in controlling.values()]
        # Centring keeps the sums well conditioned, and lets a missing control stand at its mean.
        centres = np.array([np.nansum(c, dtype=float) / max(np.isfinite(c).sum(), 1) for c in columns])
        base, terms = 1 + len(columns), 1 + len(moderating)

        def rows(part: slice) -> Floats:
            sent, chance = action[part], probability[part]
            block = np.ones((len(sent), base + terms + 1), order="F")
            for index, (column, centre) in enumerate(zip(columns, centres, strict=True), 1):
                block[:, index] = np.nan_to_num(column[part].astype(float) - centre, copy=False)
            block[:, base:-1] = block[:, :terms] * (sent - reference)[:, None]
            block[:, -1] = reward[part]
            block *= np.sqrt(np.where(sent, reference / chance, (1 - reference) / (1 - chance)))[:, None]
            return block

        regression = ClusteredRegression(rows, starts)
        people, coefficients = len(starts) - 1, len(regression.kept)
        if people <= coefficients:
            raise StepcueError(
                f"{coefficients} coefficients need at least {coefficients + 1} participants with outcomes, and there "
                f"are {people}, since standard errors are clustered by participant"
            )
        moves, fragile = regression.influences()

    names = ["intercept", *moderating]
    for index, name in reversed(list(enumerate(names, base))):
        if index not in regression.kept:
            raise StepcueError(
                f"the moderator {name} is constant, or is a combination of the other terms; leave it out"
            )
        if fragile[index]:
            raise StepcueError(f"the effect's term {name} rests on one participant alone, so it has no standard error")
    uncentre = np.eye(terms)
    uncentre[0, 1:] = -centres[: terms - 1]
    estimate, moves = uncentre @ regression.coefficients[base:], moves[:, base:] @ uncentre.T
    covariance = pd.DataFrame(moves.T @ moves, names, names)
    table = t_table(estimate, np.sqrt(np.diag(covariance)), people - coefficients).set_axis(names)
    return Effect(
        effect=table.drop(columns="t"),
        covariance=covariance,
        moderators=pd.DataFrame(
            [
                (centre, column.min(), column.max())
                for centre, column in zip(centres, columns[: terms - 1], strict=False)
            ],
            names[1:],
            ["mean", "min", "max"],
            float,
        ),
        controls=list(controlling),
        study=study,
        rows=len(action),
        participants=people,
        degrees_of_freedom=people - coefficients,
        reference_probability=reference,
        left_out=left_out,
    )


def _usable(trial: pd.DataFrame, moderators: dict[str, NDArray[Any]]) -> tuple[NDArray[np.bool_], dict[str, int]]:
    """Which rows are analysed, and how many are left out for each reason."""
    probability, sent = trial["probability"].to_numpy(), trial["action"].to_numpy() == 1
    tests = {
        "unavailable": trial["available"].to_numpy() == 1,
        "not_randomized": (probability > 0) & (probability < 1),
        "no_outcome_after_suggestion": informative(trial) | ~sent,
        "no_outcome_without_suggestion": informative(trial),
        "no_moderator": np.all([~np.isnan(values) for values in moderators.values()], axis=0),
    }
    used, left_out = np.ones(len(trial), bool), {}
    for reason, passed in tests.items():
        left_out[reason] = int((used & ~passed).sum())
        used &= passed
    return used, left_out


@dataclass(repr=False)
class Effect(Result):
    """`effect` has `estimate`, `se`, `low`, `high` and `p` for `intercept` and each moderator.

    With moderators, `intercept` is the effect where all of them are 0, or at a category's first level.
    """

    title = "Did suggestions work?"
    effect: pd.DataFrame
    covariance: pd.DataFrame
    moderators: pd.DataFrame
    controls: list[str]
    study: Study | None
    rows: int
    participants: int
    degrees_of_freedom: int
    reference_probability: float
    left_out: dict[str, int]

    @property
    def percent_change(self) -> pd.DataFrame | None:
        """For a log outcome: `estimate`, `low` and `high` as percentages of the geometric mean."""
        if not self.study or self.study.outcome.transform != "log":
            return None
        with np.errstate(over="ignore"):
            return 100 * np.expm1(self.effect[["estimate", "low", "high"]])

    def at(self, values: pd.DataFrame) -> pd.DataFrame:
        """The effect and its interval at each row of moderator values. A moderator left out stands at its mean."""
        given = self.moderators["mean"].to_dict() | {"intercept": 1.0}
        points = values.assign(**{name: value for name, value in given.items() if name not in values})
        points = points[self.effect.index].to_numpy(float)
        se = np.sqrt(np.einsum("ij,jk,ik->i", points, self.covariance, points))
        return t_table(points @ self.effect["estimate"], se, self.degrees_of_freedom).drop(columns="t")

    @property
    def average(self) -> pd.Series:
        """The effect averaged over the analysed decision points."""
        return self.at(pd.DataFrame(index=[0])).iloc[0]

    @property
    def conclusion(self) -> str:
        average = self.average
        if self.percent_change is None:
            size = "the {} by {estimate:+.3g} (95% interval {low:+.3g} to {high:+.3g}".format(
                scale_name(self.study), **average
            )
        else:
            size = "the outcome by {estimate:+.1%} (95% interval {low:+.1%} to {high:+.1%}".format(**np.expm1(average))
        verdict = "more than chance explains" if average["p"] < 0.05 else "which chance could explain"
        sentence = f"On average a suggestion changed {size}, {p_text(average['p'])}), {verdict}"
        if self.moderators.empty:
            return f"{sentence}."
        slopes = self.effect.iloc[1:]
        clear = [
            f"{'higher' if slope['estimate'] > 0 else 'lower'} with {name} ({p_text(slope['p'])})"
            for name, slope in slopes[slopes["p"] < 0.05].iterrows()
        ]
        return f"{sentence}; the effect was {' and '.join(clear) or 'not clearly different with any moderator'}."

    def to_dict(self) -> dict[str, Any]:
        percent = self.percent_change
        return {
            "effect": self.effect.to_dict("index"),
            "average": self.average.to_dict(),
            "percent_change": None if percent is None else percent.to_dict("index"),
            "scale": scale_name(self.study),
            "controls": self.controls,
            "rows": self.rows,
            "participants": self.participants,
            "degrees_of_freedom": self.degrees_of_freedom,
            "reference_probability": self.reference_probability,
            "left_out": self.left_out,
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        table, percent = self.effect, self.percent_change
        if percent is not None:
            table = table.assign(percent_change=percent["estimate"].map("{:+.1f}%".format))
        counts = {"analysed": self.rows} | {reason: rows for reason, rows in self.left_out.items() if rows}
        return {
            f"Effect of a suggestion on {scale_name(self.study)}, with 95% intervals": table.reset_index(names="term"),
            "Decision points": pd.DataFrame({"kind": [k.replace("_", " ") for k in counts], "rows": counts.values()}),
        }

    def notes(self) -> list[str]:
        scale = (
            f"Features and scale are those of the study {self.study.name!r}."
            if self.study
            else "Without a study file (--study), the outcome and columns are taken as they stand, untransformed."
        )
        notes = [
            f"{scale} Controls: {', '.join(self.controls) or 'none'}. Standard errors are clustered by participant "
            f"({self.participants:,}), with the Mancl–DeRouen correction and "
            f"{self.degrees_of_freedom:,} degrees of freedom."
        ]
        if not self.moderators.empty:
            notes.append("The intercept is the effect where every moderator is 0, or at a category's first level.")
        if self.left_out["no_outcome_after_suggestion"] + self.left_out["no_outcome_without_suggestion"]:
            notes.append(
                "Leaving out missing outcomes assumes that a suggestion does not change which ones are recorded."
            )
        return notes

    def figures(self) -> Iterator[tuple[str, "Figure"]]:
        from offline.inference.plots import band, intervals

        label = f"Effect on {scale_name(self.study)}"
        yield "Each term of the effect, with its 95% interval.", intervals(self.effect, label, "Term")
        for name, limits in self.moderators.head(12).iterrows():
            if not name.endswith("]"):
                grid = pd.DataFrame({name: np.linspace(limits["min"], limits["max"])})
                caption = f"The effect by {name}, with a 95% band; any other moderators stand at their means."
                yield caption, band(grid[name], self.at(grid), name, label)
