"""What a page calls the outcome, the inputs and the thing sent. Each function also does without a study."""

from policy import Study


def sends(study: Study | None) -> str:
    """The thing sent, in the singular."""
    return study.sends if study else "suggestion"


def a_send(study: Study | None) -> str:
    """Such as "a suggestion" or "an exercise"."""
    return f"{'an' if sends(study)[0].lower() in 'aeiou' else 'a'} {sends(study)}"


def outcome_label(study: Study | None) -> str:
    """The outcome as it was measured, for a sentence."""
    return study.label("outcome") if study else "outcome"


def scale_label(study: Study | None) -> str:
    """The transformed outcome, with its unit or its scale, for an axis or a header."""
    if study and study.outcome.transform != "none":
        return f"{outcome_label(study)} ({'log' if study.outcome.transform == 'log' else 'square-root'} scale)"
    return _with_unit(outcome_label(study), study.outcome.unit if study else None)


def input_label(study: Study | None, name: str) -> str:
    """An input, history, feature or column as it was measured, with its unit."""
    if study is None:
        return name
    feature = study.features.get(name)
    measured = name if feature is None else feature.input if feature.above is None else None
    source = study.sources.get(measured or "")
    return _with_unit(study.label(name), source.unit if source else None)


def _with_unit(label: str, unit: str | None) -> str:
    return f"{label} ({unit})" if unit and unit.casefold() not in label.casefold().split() else label
