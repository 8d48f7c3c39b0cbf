"""What the reports of `simulate`, `tune` and `compare` have in common: their terms, tables and account of the world."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from offline.replay.differences import Difference
from offline.replay.scenario import Scenario
from offline.replay.users import SimulatedUsers
from offline.results import Table
from offline.results.labels import scale_label, sends
from offline.results.numbers import joined, percent, signed
from policy import Study

THESIS = "Xia (2018), The Price of Personalization"
GLOSSES = {
    "Simulated user": "A copy of a real participant, with their contexts and availability, on whom a policy is tried.",
    "Best policy": "A rule that knows the true effects and keeps to the same limits on the probability of sending.",
    "MUER": "A user's mean expected regret: what the policy's probabilities lose at an average decision point.",
    "MUAR": "A user's mean actual regret: the same, for the actions that happened to be drawn.",
}
VARIANT_GLOSSES = {
    "Feedback": "Holding back when a participant has been sent a lot lately.",
    "Clipping": "Keeping the probability of sending within limits, so that the trial can still be analysed.",
    "Centering": "Learning the effect from the luck of the draw alone, which guards against a wrong baseline.",
}
FATIGUE_GLOSSES = {
    "Burden": "What each recent send adds to later outcomes, whether or not anything is sent then.",
    "Habituation": "What each recent send adds to the effect of the next one.",
}
_BINDS = {"dosage_binds": "Held back by dosage", "clipping_binds": "At a clip limit", "cap_binds": "Capped"}


def regret_label(study: Study) -> str:
    return f"regret a decision point, in {scale_label(study)}"


def unit_sentence(study: Study) -> str:
    return f"Regret is in {scale_label(study)}."


def policies_table(caption: str, summaries: Mapping[str, dict[str, Any]], study: Study) -> Table:
    """A row for each policy. A limit that never binds gets no column."""
    binding = [key for key in _BINDS if any(summary[key] for summary in summaries.values())]
    rows = [
        {"policy": name, "muer": summary["muer"]["mean"], "sd": round(summary["muer"]["sd"], 12)}
        | {key: summary[key] for key in ("gain", "suggestions_per_day", *binding)}
        for name, summary in summaries.items()
    ]
    headers = {
        "policy": "Policy",
        "muer": "Regret (mean MUER)",
        "sd": "Its SD across users",
        "gain": "Added by sending",
        "suggestions_per_day": "Sent a day",
    }
    formats = dict.fromkeys(_BINDS, percent) | {"gain": signed, "suggestions_per_day": "{:.2f}".format}
    units = f"Regret and what sending adds are for one decision point, in {scale_label(study)}"
    return Table(f"{caption}. {units}", pd.DataFrame(rows), headers | _BINDS, formats)


def differences_table(differences: Mapping[tuple[str, str], Difference]) -> Table:
    rows = [{"policy": one, "against": other, **found._asdict()} for (one, other), found in differences.items()]
    frame, caption = pd.DataFrame(rows), "Differences in regret. Below 0, the first policy is the better"
    if frame["against"].nunique() == 1:
        caption = f"Regret less that of {frame.pop('against')[0]}. Below 0 is better"
    headers = {"policy": "Policy", "against": "Against", "estimate": "Difference"}
    return Table(caption, frame, headers, dict.fromkeys(Difference._fields, signed))


def variances_table(caption: str, rows: list[tuple[dict[str, str], dict[str, float]]]) -> Table:
    """Each row is its labels, and a regret as `decompose` gives it."""
    frame = pd.DataFrame(
        labels
        | {"mean": regret["mean"], "total": regret["sd"] ** 2}
        | {key: round(regret[key], 24) for key in ("within", "between")}
        for labels, regret in rows
    )
    headers = {"total": "Variance", "within": "Within participants", "between": "Between participants"}
    return Table(caption, frame, {name: name.capitalize() for name in frame} | headers)


def world_in_words(scenario: Scenario, study: Study) -> str:
    """For a paragraph of methods."""
    shape = "linear" if scenario.truth == "linear" else "nonlinear"
    if scenario.days:
        kept = f"contexts and availability, repeated to {scenario.days} days, with outcomes drawn afresh"
    elif study.outcome.kind != "continuous" and study.outcome.transform == "none":
        kept = f"contexts and availability, with {study.outcome.kind} outcomes drawn afresh"
    else:
        kept = "contexts, availability and residuals"
    sentences = [
        f"Simulated users were drawn with replacement from the participants, and kept their {kept}.",
        f"The true reward was a {shape} model, fitted by least squares weighted for the randomization probabilities.",
    ]
    if scenario.effects:
        sentences.append(f"Its average effect was set to {joined(f'{effect:g}' for effect in scenario.effects)}.")
    if scenario.heterogeneity:
        sentences.append(f"Each user's effect coefficients deviated from it with an SD of {scenario.heterogeneity:g}.")
    if scenario.fatigue.matters:
        sentences.append(
            f"With x the sum of earlier sends, decaying by {scenario.decay:g} at each decision point, the reward "
            f"changed by {scenario.burden:g} x (burden) and the effect by {scenario.habituation:g} x (habituation)."
        )
    nights = "each night" if scenario.update_every == 1 else f"every {scenario.update_every} days"
    sentences.append(f"Samplers learned {nights}, and every policy met the same random numbers.")
    return " ".join(sentences)


def world_notes(users: SimulatedUsers) -> Iterator[str]:
    """What a reader might wrongly take the world or its regret to include."""
    world, policy = users.world, users.world.study.policy
    low, high = world.limits
    best = f"Regret is counted against the best policy with probabilities from {low:g} to {high:g}"
    if world.fatigue.matters or policy.cap:
        yield f"{best}, which sends most where the true effect passes one threshold. A cleverer policy can go below 0."
    else:
        yield f"{best}, and takes a higher outcome to be better."
    if not world.fatigue.matters and (policy.dosage or policy.long_run or policy.cost):
        yield (
            f"Nobody here tires of a {sends(world.study)}, so holding back can only lose. To see what it is for, give "
            "--burden or --habituation, or try `simulate --stress`."
        )
    if policy.long_run and not policy.pooling:
        yield (
            "The study has policy.long_run but does not pool. One participant's outcomes cannot measure what a send "
            "costs later, so it needs a cohort to learn from: set policy.pooling = true."
        )
