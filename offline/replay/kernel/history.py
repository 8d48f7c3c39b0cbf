"""The study's histories, kept up from the replay's own sends and outcomes by the functions of `policy.history`."""

from typing import NamedTuple

from offline.replay.kernel.point import LOGGED_ACTION, OWN_ACTION, REWARD, Point
from policy.algorithm import Floats, Integers
from policy.compiling import inlined
from policy.features import follow_recipes, untransformed
from policy.history import (
    ACTION,
    COUNTED,
    DECAY,
    INPUTS,
    IS_MEAN,
    OF,
    OUTCOME,
    WINDOW,
    count_of_sends,
    fold,
    own_time,
    summary,
    window_value,
)
from policy.lanes import lanes, where

# A history's rows start with the value and the count of the latest even point and of the latest odd one, since another
# component's point at the same moment may be played first. A history without a window then has two running sums. One
# with a window has a ring of values and a ring of counts, each written twice over so that the window is one stretch.
_TOTAL, _WEIGHT, _RINGS = 4, 5, 6


def rows_for(window: int) -> int:
    return _RINGS + 4 * window


class HistoryState(NamedTuple):
    """The histories of every component in play, as one of them reads and adds to them."""

    recipes: Floats  # (components in play, histories, columns of a recipe)
    slots: Integers  # of each component in play
    own: int  # this one's place among those
    in_study: int  # and among the study's
    sources: Integers  # each history's place among the sources
    inputs: Integers  # the same, for each input that a history follows
    features: Floats  # the recipes of the features that depend on a history
    stored: bool  # the table has each history as it was logged, so only the difference in sends is kept here
    transform: int
    lowest: float  # the outcome's range
    highest: float
    kept: Floats  # (batches, components in play, histories, rows, lanes), shared by the components


@inlined
def recall(state: HistoryState, batch: int, step: int, point: Point) -> None:
    """Take in the point before this one, and bring the features up to date. Steps are the points of the grid."""
    sources, latest = lanes(point.sources), 2 * ((step - 1) & 1)
    for index, source in enumerate(state.sources):
        recipe, rows = state.recipes[state.own, index], state.kept[batch, state.own, index]
        kept, window = lanes(rows), int(recipe[WINDOW])
        value, count = kept[latest], kept[latest + 1]
        kept[latest] = kept[latest + 1] = 0.0
        if recipe[OF] == ACTION:
            count = count_of_sends(step - 1, value)
        if window:
            values, counts, place = lanes(rows[_RINGS:]), lanes(rows[_RINGS + 2 * window :]), step % window
            values[place] = values[place + window] = value
            counts[place] = counts[place + window] = count
            history = window_value(recipe[DECAY], recipe[IS_MEAN], values, counts, place + 1, place + 1 + window)
        else:
            kept[_TOTAL], kept[_WEIGHT] = fold(recipe[DECAY], kept[_TOTAL], kept[_WEIGHT], value, count)
            history = summary(recipe[IS_MEAN], kept[_TOTAL], kept[_WEIGHT])
        sources[source] = sources[source] + history if state.stored else history
    follow_recipes(state.features, sources, lanes(point.features))


@inlined
def remember(state: HistoryState, batch: int, step: int, point: Point) -> None:
    """Add this point's send, outcome and inputs to each history that counts them."""
    rows, slots = lanes(point.rows), state.slots[state.own]
    for reader in range(len(state.slots)):
        latest = 2 * (own_time(step // slots, step % slots + 1, slots, state.slots[reader]) & 1)
        for index in range(len(state.sources)):
            recipe, kept = state.recipes[reader, index], lanes(state.kept[batch, reader, index])
            if not recipe[COUNTED + state.in_study]:
                continue
            if recipe[OF] == ACTION:
                value = rows[OWN_ACTION] > 0.0
                if state.stored:
                    value -= rows[LOGGED_ACTION] > 0.0
            elif recipe[OF] == OUTCOME:
                outcome = min(max(untransformed(state.transform, rows[REWARD]), state.lowest), state.highest)
                value = where(rows[REWARD] == rows[REWARD], outcome, rows[REWARD])
            else:
                value = lanes(point.sources)[state.inputs[int(recipe[OF]) - INPUTS]]
            kept[latest] += where(value == value, value, 0.0)
            kept[latest + 1] += value == value
