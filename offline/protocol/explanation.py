"""`explain`: a study file, read back as a protocol."""

import textwrap
from dataclasses import dataclass
from typing import Any

import pandas as pd

from offline.protocol.sends import CLEAR_EFFECT, WEEKS, made_up_trial, sends_a_day
from offline.protocol.sentences import component_sentences, shared_sentences
from offline.tables.sample import AVAILABLE
from policy import Component, Study
from stepcue.progress import progress


@dataclass(frozen=True)
class Protocol:
    """What a study will do. `print` it for the sentences."""

    name: str
    shared: list[str]
    components: dict[str, dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "sentences": self.shared, "components": self.components}

    def __str__(self) -> str:
        blocks = [[f"The study {self.name} is valid.", *map(_item, self.shared)]]
        for name, component in self.components.items():
            blocks.append([f"Component {name}:"] * (len(self.components) > 1) + [*map(_item, component["sentences"])])
        return ("\n\n" if len(self.components) > 1 else "\n").join("\n".join(block) for block in blocks)


def explain(study: Study) -> Protocol:
    """Say what a study will do: who is asked when, its limits and caps, how much it sends, and what happens offline."""
    with progress("Working out the sends a day"):
        trial = made_up_trial(study)
        components = {name: _component(trial, study.focus(name)) for name in study.names}
    return Protocol(study.name, [*shared_sentences(study)], components)


def _component(trial: pd.DataFrame, study: Study) -> dict[str, Any]:
    first, later = sends_a_day(trial, study)
    sends = {"first_week": first, "later": later}
    sentence = (
        f"Someone who is available {AVAILABLE:.0%} of the time can expect {first:.2f} sends "
        "a day in the first week, and "
        f"{later:.2f} in week {WEEKS}"
    )
    if study.learns:
        helped, harmed = (sends_a_day(trial, study, effect)[1] for effect in (CLEAR_EFFECT, -CLEAR_EFFECT))
        sends |= {"later_if_sends_help": helped, "later_if_sends_harm": harmed}
        sentence += (
            f" if outcomes are as the prior expects: {helped:.2f} if sends clearly help, and {harmed:.2f} if they "
            "clearly harm. These come from a replay of made-up participants"
        )
    least, greatest = Component(study).limits
    return {
        "least_probability": least,
        "greatest_probability": greatest,
        "sends_per_day": sends,
        "sentences": [*component_sentences(study), f"{sentence}."],
    }


def _item(sentence: str) -> str:
    return textwrap.fill(sentence, 100, initial_indent="- ", subsequent_indent="  ")
