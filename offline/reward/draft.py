"""A first study file, made from nothing but a table."""

import math
import re
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from offline.reward.prior import fitted_study
from offline.tables.analysis import analysis_rows
from offline.tables.cells import folded, header_key, natural_order, spelled
from offline.tables.covariates import balance, covariates, is_number
from offline.tables.description import describe, described
from offline.tables.values import USUAL_MISSING_CODES, likely_missing_code
from policy import Study
from policy.study import LOG_OFFSET
from policy.study.study import RESERVED_NAMES
from policy.study_file import study_from_keys

MAX_FEATURES = 24
ROWS_PER_FEATURE = 20
SKEWED = 2.0  # a measure that is more skewed than this, as step counts are, is taken on the log scale
# Signs that a column was not known before the draw: it depends on the action, or all but repeats the outcome.
UNBALANCED, LIKE_THE_OUTCOME = 1e-4, 0.95
CLIP = (0.1, 0.9)


def draft_study(trial: pd.DataFrame, *, component: str | None = None) -> Study:
    """A study for a table that has none, with its ranges, scales, prior and noise variance taken from the table.

    Each number or category beside the table's own columns becomes an input that predicts the outcome. The effect is
    left the same in every context, for its terms are the team's to choose.

    Examples
    --------
    >>> from offline import sample_trial
    >>> study = draft_study(sample_trial())
    >>> study.slots_per_day, study.outcome.transform, study.inputs["location"].levels
    (5, 'log', ('home', 'other', 'work'))
    """
    study, rows = outline(trial, component)
    return fitted_study(*analysis_rows(rows, study))


def outline(trial: pd.DataFrame, component: str | None = None) -> tuple[Study, pd.DataFrame]:
    """The draft before its prior is fitted, and the rows that it is for, with a note on the columns left out."""
    rows, _ = analysis_rows(trial, None, component=component)
    about, outcome = describe(rows), rows["outcome"].dropna()
    inputs: dict[str, Any] = {}
    features: dict[str, Any] = {}
    if "day" not in about.counted and rows["day"].nunique() > 1:
        features["study_day"] = {"input": "day", "clamp": [0, int(rows["day"].max())]}
    room = min(MAX_FEATURES, int((rows["available"] == 1).sum()) // ROWS_PER_FEATURE)
    names, left_out = covariates(rows), {}
    unbalanced = set(balance(rows, names).loc[lambda table: table["p"] < UNBALANCED, "column"])
    for header in names:
        name = _name(header)
        source, own = _input(name, rows[header], header in about.categories)
        if header_key(name) != header_key(header) or name.lower() in {*RESERVED_NAMES, *map(str.lower, inputs)}:
            left_out[header] = "its name cannot be an input's"
        elif header in unbalanced or _is_like(rows[header], rows["outcome"]):
            left_out[header] = "it seems not to be known before the draw"
        elif len(features) + len(own) > room:
            left_out[header] = "there are terms enough"
        else:
            inputs[name], features = source | _label(about.labels, header), features | own

    measure = _outcome(outcome)
    # Until it is fitted, and for whatever the table cannot tell, every variance is the outcome's.
    noise = float((np.log(outcome + LOG_OFFSET) if measure.get("transform") == "log" else outcome).var())
    vague = {"mean": 0, "variance": noise if noise > 0 else 1}
    keys = {
        "name": about.component or Path(about.file or "draft").stem[:200],
        "slots_per_day": int(rows["slot"].max()),
        "options": about.options,
        "outcome": measure | _label(about.labels, "outcome"),
        "inputs": inputs,
        "features": features,
        "prior": {"baseline": dict.fromkeys(["intercept", *features], vague), "effect": {"intercept": vague}},
        "policy": {"noise_variance": vague["variance"], "clip": CLIP},
    }
    study = study_from_keys(keys, "the draft")
    notes = [f"The draft leaves out {header}, since {reason}." for header, reason in left_out.items()]
    coded = {name: source.missing[0] for name, source in study.inputs.items() if source.missing}
    notes += [f"The draft takes {code:g} in {name} for a missing value." for name, code in coded.items()]
    return study, described(rows, about.noting(*notes))


def _name(text: str) -> str:
    """As near as a study's names allow: letters, digits and underscores, from a letter on."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"\W+", "_", plain).lstrip("_0123456789").rstrip("_")[:50] or "x"


def _label(labels: dict[str, str], header: str) -> dict[str, str]:
    return {"label": labels[header][:200]} if header in labels else {}


def _outcome(values: pd.Series) -> dict[str, Any]:
    if values.isin((0, 1)).all():
        return {"kind": "binary"}
    return {"range": _range(values), "transform": _transform(values)}


def _input(name: str, column: pd.Series, is_category: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """An input, and its features: the number itself, or an indicator of each level but the commonest."""
    values = column.dropna()
    if is_number(column) and not is_category:
        values = values.astype(float)
        code = likely_missing_code(values.to_numpy(), [*USUAL_MISSING_CODES, min(values.min(), -9)])
        values, missing = values[values != code], [] if code is None else [code]
        return {"range": _range(values), "missing": missing}, {name: {"input": name, "transform": _transform(values)}}
    counts = values.value_counts().loc[lambda counts: counts > 0]
    levels = list({folded(text): text for text in map(spelled, counts.index[::-1])}.values())[::-1]
    features = {}
    for number, level in enumerate(levels[1:], 2):
        suffix = re.sub(r"\W+", "_", level, flags=re.ASCII).strip("_")[:10]
        feature = f"{name}_{suffix}" if suffix and f"{name}_{suffix}" not in features else f"{name}_level_{number}"
        features[feature] = {"input": name, "equals": level}
    return {"levels": sorted(levels, key=natural_order)}, features


def _range(values: pd.Series) -> list[float]:
    """Round limits with room to spare, since the service refuses what lies outside them."""
    if values.isin((0, 1)).all():
        return [0, 1]
    low, high = float(values.min()), float(values.max())
    span = high - low or abs(high)
    step = 10.0 ** math.floor(math.log10(span))
    limits = 0 if low >= 0 else math.floor((low - span) / step) * step, math.ceil((high + span) / step) * step
    return [float(f"{limit:.12g}") for limit in limits]


def _transform(values: pd.Series) -> str:
    return "log" if values.min() >= 0 and values.max() > 20 and values.skew() > SKEWED else "none"


def _is_like(column: pd.Series, outcome: pd.Series) -> bool:
    if not is_number(column):
        return False
    pair = pd.DataFrame({"column": column.to_numpy(float, na_value=np.nan), "outcome": outcome})
    return bool(abs(pair.iloc[:: len(pair) // 100_000 + 1].corr("spearman").iloc[0, 1]) > LIKE_THE_OUTCOME)
