"""A whole study: its components, and what they share."""

from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from policy.study.component import NO_PRIOR, ComponentKeys, Policy, Prior
from policy.study.context import Feature, History, Input, Outcome
from policy.study.values import LARGEST, Label, Mistake, Name, Section, Slug, check_among, check_distinct
from stepcue.errors import StepcueError

# An input or a history becomes a column of the trial table, beside these.
RESERVED_NAMES = frozenset(
    "participant day slot available probability action outcome date reason delivered dosage intercept "  # noqa: SIM905
    "study_version posterior_version".split()
)
ONLY_COMPONENT = "main"  # its name, where a file has a component's keys at the top
_ALWAYS_STATED = {"noise_variance", "gamma", "action_centering", "clip", "fallback_probability", "pooling"}


class Arm(Section):
    """A group drawn once, at enrolment. A `probability` of sending replaces every component's policy."""

    share: Annotated[int, Field(strict=True, ge=1, le=100)] = 1
    probability: Annotated[float, Field(strict=True, ge=0, lt=1)] | None = None


class Study(Section):
    """A validated study file, seen from one of its components: the first, unless `focus` chose another.

    `slots_per_day`, `options`, `sends`, `outcome`, `prior` and `policy` are that component's. The order of `inputs`,
    `history`, the options and the prior's terms is the order of every array.
    """

    name: Label
    arms: Annotated[dict[Slug, Arm], Field(max_length=16)] = {}
    inputs: Annotated[dict[Name, Input], Field(max_length=256)] = {}
    history: Annotated[dict[Name, History], Field(max_length=32)] = {}
    features: Annotated[dict[Name, Feature], Field(max_length=256)] = {}
    components: Annotated[dict[Slug, ComponentKeys], Field(min_length=1, max_length=16)]
    _focus: str | None = None

    @property
    def names(self) -> list[str]:
        """The components."""
        return list(self.components)

    @property
    def component(self) -> str:
        """The name of the component in view."""
        # Requests read this often, and pydantic's own way to a private attribute is twenty times slower.
        return self.__pydantic_private__["_focus"] or next(iter(self.components))  # type: ignore[index]

    def focus(self, component: str | None) -> Study:
        """The same study, seen from a component."""
        if component is None or component == self.component:
            return self
        if component not in self.components:
            raise StepcueError(f"the study has no component {component!r}; expected one of {', '.join(self.names)}")
        study = self.model_copy()
        study._focus = None if component == self.names[0] else component
        return study

    def in_arm(self, arm: str | None) -> Study:
        """The study as an arm's participants have it. An arm's probability is spread evenly over the options."""
        if arm is not None and arm not in self.arms:
            raise StepcueError(f"the study has no arm {arm!r}; its arms are: {', '.join(self.arms) or 'none'}")
        if arm is None or (probability := self.arms[arm].probability) is None:
            return self
        components = {}
        for name, keys in self.components.items():
            policy = keys.policy.fixed_at((probability / keys.option_count,) * keys.option_count)
            components[name] = keys.model_copy(update={"policy": policy})
        return self.model_copy(update={"components": components})

    @property
    def slots_per_day(self) -> int:
        return self.components[self.component].slots_per_day

    @property
    def sends(self) -> str:
        """What pages call the thing sent, in the singular."""
        return self.components[self.component].sends

    @property
    def options(self) -> tuple[str, ...]:
        """What may be sent. It is empty where there is just one thing, with no name."""
        return self.components[self.component].options

    @property
    def option_count(self) -> int:
        return self.components[self.component].option_count

    @property
    def outcome(self) -> Outcome:
        return self.components[self.component].outcome

    @property
    def prior(self) -> Prior:
        return self.components[self.component].prior

    @property
    def policy(self) -> Policy:
        return self.components[self.component].policy

    @property
    def learns(self) -> bool:
        return self.components[self.component].learns

    @property
    def sources(self) -> dict[str, Input]:
        """What a feature can be made from: `day` and `slot`, then the inputs, then the histories."""
        supplied = {"day": Input(range=(0, 1e9)), "slot": Input(range=(1, self.slots_per_day))}
        return supplied | self.inputs | {name: self._as_input(history) for name, history in self.history.items()}

    def label(self, name: str) -> str:
        """What a page calls `outcome`, a feature, an input or a history. A feature takes its input's label."""
        if name == "outcome":
            return self.outcome.label or name
        if feature := self.features.get(name):
            if feature.label or feature.product:
                return feature.label or " × ".join(map(self.label, feature.product or ()))
            name = feature.input or name
        source = self.inputs.get(name) or self.history.get(name)
        label = (source and source.label) or name.replace("_", " ")
        if feature and feature.equals is not None:
            return f"{label} is {feature.equals}"
        return f"{label} above {feature.above:g}" if feature and feature.above is not None else label

    def unlabelled(self) -> Study:
        """The study without the words that only pages use. Studies that are equal so run the same trial."""

        def bare(section: Any) -> Any:
            return section.model_copy(update=dict.fromkeys({"label", "unit"} & type(section).model_fields.keys()))

        named = ("inputs", "history", "features")
        sections = {key: {name: bare(section) for name, section in getattr(self, key).items()} for key in named}
        plain = {"sends": ComponentKeys.model_fields["sends"].default}
        components = {
            name: keys.model_copy(update=plain | {"outcome": bare(keys.outcome)})
            for name, keys in self.components.items()
        }
        return self.model_copy(update=sections | {"components": components})

    def feature_order(self) -> list[str]:
        """The features, each product after its factors."""
        factors = {name: feature.product or () for name, feature in self.features.items()}
        return list(TopologicalSorter(factors).static_order())

    def file_keys(self) -> dict[str, Any]:
        """The keys of its file, without the defaults of the parts that it does not use."""
        keys = self.model_dump(mode="json", exclude_defaults=True)
        for name, component in self.components.items():
            own, policy = keys["components"][name], component.policy
            stated = _ALWAYS_STATED if component.learns else {"clip"}
            own["policy"] = policy.model_dump(mode="json", include=stated) | own["policy"]
            if policy.allocation.rule == "fixed":  # these follow from the probabilities
                own["policy"] = {k: v for k, v in own["policy"].items() if k not in ("clip", "fallback_probability")}
            if component.learns and component.prior == NO_PRIOR:
                own["prior"] = NO_PRIOR.model_dump(mode="json", exclude_defaults=True)
        return keys

    def _as_input(self, history: History) -> Input:
        if history.of == "outcome":
            ranges = [self.components[name].outcome.range for name in history.components or [self.component]]
        else:
            ranges = [(0, len(self.components)) if history.of == "sent" else self.inputs[history.of].range or (0, 0)]
        low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
        if history.kind == "sum" or (history.of == "sent" and history.components):
            low, high = -LARGEST if low < 0 else 0, LARGEST if high > 0 else 0
        elif history.of == "sent":
            high = 1
        return Input(range=(low, high), label=history.label, unit=history.unit)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct("components", self.components)
        check_distinct("arms", self.arms)
        if len(self.arms) == 1:
            raise Mistake("arms", "there is only one; give two or more, or leave them out")
        self._check_columns()
        for name, history in self.history.items():
            self._check_history(f"history.{name}", history)
        for component in self.components:
            self.focus(component)._check_features()
            self.focus(component)._check_terms(f"components.{component}")
        return self

    def _check_columns(self) -> None:
        """A column that only some studies have is reserved only in those."""
        options = [option for keys in self.components.values() for option in keys.options]
        used = {"component": len(self.components) > 1, "arm": bool(self.arms), "option": bool(options)}
        taken = {*RESERVED_NAMES, *(f"probability_{option.lower()}" for option in options)}
        taken.update(column for column, is_used in used.items() if is_used)
        for section, names in (("inputs", self.inputs), ("history", self.history)):
            for name in names:
                if name.lower() in taken:
                    raise Mistake(
                        f"{section}.{name}", "the trial table already has a column of that name; choose another"
                    )
                taken.add(name.lower())

    def _check_history(self, key: str, history: History) -> None:
        numbers = [name for name, spec in self.inputs.items() if spec.range]
        check_among(f"{key}.of", history.of, ["sent", "outcome", *numbers], "numeric input")
        if history.of == "sent" and "sent" in self.inputs:
            raise Mistake(f"{key}.of", "an input is also called sent; give it another name")
        for component in history.components or ():
            check_among(f"{key}.components", component, self.components, "component")

    def _check_features(self) -> None:
        sources = self.sources
        for name, feature in self.features.items():
            key = f"features.{name}"
            if name == "intercept":
                raise Mistake(key, "the name is reserved")
            for factor in feature.product or ():
                check_among(f"{key}.product", factor, self.features, "feature")
            if feature.input is None:
                continue
            if feature.input not in sources:
                raise Mistake(key, f"input is {feature.input!r}; expected one of {', '.join(sources)}")
            try:
                feature.check_against(sources[feature.input])
            except ValueError as error:
                raise Mistake(key, str(error)) from None
        try:
            self.feature_order()
        except CycleError as error:
            circle = error.args[1][::-1]
            raise Mistake(f"features.{circle[0]}.product", f"it goes in a circle: {' needs '.join(circle)}") from None

    def _check_terms(self, key: str) -> None:
        prior, policy = self.prior, self.policy
        parts = {"prior.baseline": [*prior.baseline], "prior.effect": [*prior.effect], "policy.cost": [*policy.cost]}
        for part, terms in parts.items():
            for term in terms:
                check_among(f"{key}.{part}.{term}", term, ["intercept", *self.features], "feature")
        if remaining := policy.allocation.remaining:
            counts = [name for name, spec in self.inputs.items() if spec.range and spec.range[0] >= 0]
            check_among(f"{key}.policy.allocation.remaining", remaining, counts, "input with a range from 0 up called")
        if policy.long_run:
            key, name = f"{key}.policy.long_run.feature", policy.long_run.feature
            check_among(key, name, [term for term in prior.baseline if term != "intercept"], "baseline term")
            feature = self.features[name]
            history = self.history.get(feature.input or "")
            if not (
                feature.is_linear and history and (history.of, history.kind, history.window) == ("sent", "sum", None)
            ):
                raise Mistake(
                    key, f"{name} must be a history that sums `sent` with no window, and be only standardized"
                )
            if self.component not in (history.components or [self.component]):
                raise Mistake(key, f"history.{feature.input} does not count this component's sends")
