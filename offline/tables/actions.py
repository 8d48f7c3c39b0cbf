"""One component's availability, actions and probabilities, checked against each other."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from offline.tables.cells import MISSING, Cells, folded
from offline.tables.names import AVAILABILITY_WORDS
from policy import Study
from policy.study.component import MAX_OPTIONS
from stepcue.errors import StepcueError

Floats = NDArray[np.float64]

ROUNDING = 0.005  # of a probability that was saved to two decimals
_NOTHING = ("none", "nothing", "control", "not sent")
_SENT = ("sent", "send", "treatment", "treated", "intervention")


def read_actions(
    cells: Cells, study: Study | None, constant: Sequence[float], of_action: bool
) -> tuple[dict[str, Any], list[str]]:
    """The columns `available`, `probability` and `action`, with those of any options; and the options' names.

    `constant` stands for the probabilities' columns, and `of_action` says that `probability` is the chance of the
    action taken. Other people's files leave an unavailable point's action and probability empty, or at the protocol's.
    """
    available = np.ones(len(cells.frame), np.int64)
    if "available" in cells.frame:
        cells.translate("available", AVAILABILITY_WORDS)
        available = cells.whole_numbers("available", 0, 1)
    asked = available == 1
    options = _declared_options(cells, study, len(constant)) if study else _options(cells, len(constant), of_action)
    advice = ", or a column probability_NAME for each of several options"
    if study:
        advice = f", by the study {study.name!r}; if the trial had other options, give its own study file with --study"
    action = _actions(cells, options, asked, advice)
    chances = _chances(cells, options, action, asked, constant or _fixed_by(study, options, cells), of_action)
    if chances[~asked].any():
        chances = np.where(asked[:, None], chances, 0)
    probability = chances[:, 0] if len(options) < 2 else np.minimum(chances.sum(axis=1), 1)
    sent, name = action > 0, "action" if "action" in cells.frame else "option"
    chosen = probability if len(options) < 2 else chances[np.arange(len(action)), action - 1]
    cells.refuse(sent & ~asked, name, f"0, since {cells.headers.get('available', 'available')} is 0")
    cells.refuse(
        sent & (chosen == 0), name, "another, since its probability is 0" if options else "0, since probability is 0"
    )
    cells.refuse(asked & ~sent & (probability == 1), name, f"{'a send' if options else 1}, since probability is 1")
    columns: dict[str, Any] = {"available": available, "probability": probability, "action": action}
    if options:
        columns["option"] = np.array([None, *options], object)[action]
        columns |= {f"probability_{option}": chances[:, index] for index, option in enumerate(options)}
    return columns, options


def _declared_options(cells: Cells, study: Study, constants: int) -> list[str]:
    """The study's options, unless the table is of a pilot that had only one thing to send."""
    named = ["option", *(f"probability_{option}" for option in study.options)]
    if study.option_count > 1 and constants < 2 and "action" in cells.frame:
        actions = pd.Series(cells.guessed("action"))
        yes_or_no = pd.api.types.is_numeric_dtype(actions.dtype) and not (actions > 1).any()
        has_chance = constants == 1 or "probability" in cells.frame
        if yes_or_no and has_chance and all(name not in cells.frame or _is_empty(cells, name) for name in named):
            cells.notes.append("The table does not say which option was sent, so it was taken for a yes-or-no trial.")
            return []
    return list(study.options)


def _options(cells: Cells, constants: int, of_action: bool) -> list[str]:
    """Without a study, options are known by their probabilities' columns, and `option` says which action each is."""
    frame = cells.frame
    matches = filter(None, (re.fullmatch(r"probability_(.+)", str(header)) for header in frame.columns))
    listed = [m[1] for m in matches if folded(m[1]) not in ("0", *_NOTHING) and not _is_empty(cells, m[0])]
    first_rows: dict[str, int] = {}
    if "option" in frame and listed:
        codes, texts = cells.categories("option")
        rows = np.unique(codes, return_index=True)[1]
        first_rows = {t: row for t, row in zip(texts, rows, strict=True) if folded(t) not in (*MISSING, *_NOTHING)}
    telling = "action" in frame and (listed or of_action)
    numbers = pd.to_numeric(pd.Series(cells.guessed("action")), errors="coerce") if telling else None
    if first_rows and first_rows.keys() <= set(listed):
        if "probability" in frame:  # an ordinary column may happen to be called probability_something
            total = np.sum([cells.numbers(f"probability_{name}") for name in first_rows], axis=0)
            if not (np.abs(total - cells.numbers("probability")) > 1e-9).any():
                listed = [name for name in listed if name in first_rows]
        places = {} if numbers is None else {numbers[row]: name for name, row in first_rows.items()}
        places = {action: name for action, name in places.items() if action in range(1, len(listed) + 1)}
        rest = (name for name in listed if name not in places.values())
        return [places.get(action) or next(rest) for action in range(1, len(listed) + 1)]
    highest = 1 if numbers is None or not 1 < numbers.max() <= MAX_OPTIONS else int(numbers.max())
    if highest > 1 and listed:
        return listed
    count = constants if constants > 1 else highest if of_action else 1
    return [f"option{action}" for action in range(1, count + 1)] if count > 1 else []


def _is_empty(cells: Cells, name: str) -> bool:
    return bool(pd.isna(cells.guessed(name)).all())


def _actions(cells: Cells, options: list[str], asked: NDArray[np.bool_], advice: str) -> NDArray[np.int64]:
    numbered = {folded(option): action for action, option in enumerate(options, 1)}
    words = dict.fromkeys(_NOTHING, 0) | (numbered or dict.fromkeys(_SENT, 1))
    named = None
    if options and "option" in cells.frame:
        codes, texts = cells.categories("option")
        named = np.array([(dict.fromkeys(MISSING, 0) | words).get(folded(text), -1) for text in texts])[codes]
        cells.refuse(named < 0, "option", f"one of {', '.join(options)}, or an empty cell")
        if "action" not in cells.frame:
            return named
    cells.require(["action"], ". Name another with --column action=HEADER")
    cells.translate("action", words)
    action, most = cells.numbers("action"), max(len(options), 1)
    known = (action >= 0) & (action <= most) & (action == np.rint(action))
    expected = f"0 for nothing, or 1 to {most} for {', '.join(options)}" if most > 1 else "0 or 1"
    cells.refuse(~known & (asked | ~np.isnan(action)), "action", expected + advice * bool((action > 1).sum() > 1))
    whole = np.where(known, action, 0).astype(np.int64)
    if named is not None:
        cells.refuse(named != whole, "option", f"the one that its action numbers, in the order {', '.join(options)}")
    return whole


def _fixed_by(study: Study | None, options: list[str], cells: Cells) -> Sequence[float]:
    """A study that randomizes everybody alike says what a table without probabilities lacks."""
    if not study or study.policy.warm_up or any(arm.probability is not None for arm in study.arms.values()):
        return ()
    fixed = study.policy.allocation.probabilities or ()
    needed = [f"probability_{option}" for option in options] if len(fixed) > 1 else ["probability"]
    if len(fixed) != len(needed) or any(name in cells.frame for name in needed):
        return ()
    cells.notes.append(f"The table has no column {needed[0]}, so the study's fixed probabilities were taken.")
    return fixed


def _chances(
    cells: Cells,
    options: list[str],
    action: NDArray[np.int64],
    asked: NDArray[np.bool_],
    constant: Sequence[float],
    of_action: bool,
) -> Floats:
    """The chance of each action but 0, of shape (rows, options)."""
    count, names = max(len(options), 1), [f"probability_{option}" for option in options]
    if constant:
        if len(constant) != count or min(constant) <= 0 or not sum(constant) < 1:
            raise StepcueError(
                f"the constant probability is {', '.join(map(str, constant))}; expected "
                + (f"{count}, one for each option, that add up to less than 1" if count > 1 else "one between 0 and 1")
            )
        chances = np.tile(np.array(constant, float), (len(action), 1))
    elif options and all(name in cells.frame for name in names):
        chances = np.column_stack([_probabilities(cells, name, asked) for name in names])
        cells.refuse(
            chances.sum(axis=1) > 1 + ROUNDING * count, names[-1], "the options' chances to add up to 1 at most"
        )
    elif count > 1 and not of_action:
        cells.require(names, ". Give each option's chance, or --constant-probability")
    else:
        cells.require(
            ["probability"], ". Name another with --column probability=HEADER, or give --constant-probability"
        )
        logged = _probabilities(cells, "probability", asked)
        return _from_chances_taken(cells, logged, action, asked, count) if of_action else logged[:, None]
    if "probability" in cells.frame:
        total = chances.sum(axis=1)
        if of_action:
            total = np.where(action > 0, chances[np.arange(len(action)), action - 1], 1 - total)
        apart = asked & (np.abs(cells.numbers("probability") - total) > ROUNDING * (count + 1))
        source = "the constant probability" if constant else " and ".join(names)
        advice = "" if of_action else "; if it is the chance of the action taken, give --probability-of-action"
        cells.refuse(apart, "probability", f"{total[apart.argmax()]:g}, by {source}{advice}")
    return chances


def _probabilities(cells: Cells, name: str, asked: NDArray[np.bool_]) -> Floats:
    values = cells.numbers(name)
    cells.refuse((values < 0) | (values > 1) | asked & np.isnan(values), name, "0 to 1")
    return values


def _from_chances_taken(
    cells: Cells, logged: Floats, action: NDArray[np.int64], asked: NDArray[np.bool_], count: int
) -> Floats:
    cells.refuse(asked & (logged == 0), "probability", "more than 0, since it is the chance of the action taken")
    cells.notes.append("The probabilities were read as the chance of the action taken.")
    if count == 1:
        return np.where(action > 0, logged, 1 - logged)[:, None]
    # One row's chance says nothing of the other options', unless each option's is always the same.
    usual = pd.Series(logged[asked]).groupby(action[asked]).median().reindex(range(count + 1), fill_value=0).to_numpy()
    expected = "the same wherever this action was taken; if options' chances vary, each needs a column probability_NAME"
    cells.refuse(asked & (np.abs(logged - usual[action]) > 1e-6), "probability", expected)
    return np.tile(usual[1:], (len(action), 1))
