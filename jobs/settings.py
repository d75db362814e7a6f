"""Settings: the fields of the stages' rules, by name, and the values that a lake gives them."""

from __future__ import annotations

import difflib
import json
import math
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from importlib import resources
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from lake.errors import InputError
from lake.formats import addresses
from lake.formats.sheets import plain_heading
from lake.jobs.counting import ReadRules
from lake.jobs.kraken import KrakenRules
from lake.kernels.ancestral_states import AncestryRules
from lake.kernels.base_calls import BaseCallRules
from lake.kernels.clade_calls import CallRules
from lake.kernels.clade_markers import CladeRules
from lake.kernels.community_types import TypeRules
from lake.kernels.core_sites import CoreRules
from lake.kernels.gene_turnover import FEW_GENOMES, TurnoverRules
from lake.kernels.ranges import Folder, Share
from lake.kernels.read_calls import ReadCallRules
from lake.kernels.zero_inflated import PublishedRules

Rules = TypeVar("Rules")
Value = str | int | float


@dataclass(frozen=True)
class ModelChoice:
    model: Literal["tree", "zinb_bayesian", "zinb_mle"] = "tree"


@dataclass(frozen=True)
class CladeFits:
    min_clade_genomes: Annotated[int, (3, math.inf)] = FEW_GENOMES


@dataclass(frozen=True)
class FeatureRules:
    """No stage takes these. sql/features.sql reads them, and has the same defaults."""

    min_depth: float = 3
    min_reads: int = 100
    min_abundance: Share = 0.01


_SECTIONS: dict[type, str] = {
    ReadRules: "reads",
    BaseCallRules: "assemblies",
    ReadCallRules: "isolate_reads",
    CoreRules: "core",
    CladeRules: "clades",
    ModelChoice: "calls",
    CallRules: "calls",
    PublishedRules: "zinb",
    KrakenRules: "profiles",
    TypeRules: "types",
    AncestryRules: "gain_loss",
    TurnoverRules: "gain_loss",
    CladeFits: "gain_loss",
    FeatureRules: "features",
}
_FIELDS = {
    f"{section}.{field.name}": (kind, field)
    for kind, section in _SECTIONS.items()
    for field in fields(kind)
}
DEFAULTS: dict[str, Any] = {name: field.default for name, (_, field) in _FIELDS.items()}
LAKE_WIDE = (
    "reads.",
    "profiles.",
    "types.",
    "gain_loss.",
    "features.min_abundance",
    "features.min_reads",
)
"""All references share one pass over a sample's reads, and the others need no reference."""


class Settings:
    """A reference's own value comes first, then the whole lake's, then the default."""

    def __init__(self, records: Iterable[Mapping[str, str]]) -> None:
        self.changed = {(r["reference"], r["name"]): json.loads(r["value"]) for r in records}
        self._rules: dict[tuple[type, str], Any] = {}

    def value(self, name: str, reference: str) -> Any:
        return self.changed.get((reference, name), self.changed.get(("", name), DEFAULTS[name]))

    def in_force(self) -> dict[str, Any]:
        own: dict[str, dict[str, Any]] = {}
        for (reference, name), value in self.changed.items():
            if reference:
                own.setdefault(reference, {})[name] = value
        return {name: self.value(name, "") for name in DEFAULTS} | {"references": own}

    def rules(self, kind: type[Rules], reference: str = "") -> Rules:
        if (kind, reference) not in self._rules:
            own = {field.name: name for name, (its, field) in _FIELDS.items() if its is kind}
            values = {field: self.value(name, reference) for field, name in own.items()}
            self._rules[kind, reference] = kind(**values)
        rules: Rules = self._rules[kind, reference]
        return rules

    def model(self, reference: str) -> tuple[ModelChoice, CallRules | PublishedRules]:
        """The clade model, and the only rules that it reads."""
        if (choice := self.rules(ModelChoice, reference)).model == "tree":
            return choice, self.rules(CallRules, reference)
        rules = self.rules(PublishedRules, reference)
        if choice.model == "zinb_mle":
            rules = replace(rules, min_probability=PublishedRules.min_probability)
        return choice, rules


def descriptions() -> dict[str, dict[str, Any]]:
    """Each setting's `meaning`, and the `stages` that take it."""
    sections = tomllib.loads((resources.files(__package__) / "settings.toml").read_text("utf-8"))
    return {f"{part}.{name}": its for part in sections for name, its in sections[part].items()}


def check_setting(name: str) -> None:
    if name not in DEFAULTS:
        nearest = max(DEFAULTS, key=lambda known: difflib.SequenceMatcher(a=name, b=known).ratio())
        raise InputError(f"no setting is named {name!r}; is it {nearest}? `config` lists them")


def parse_setting(name: str, given: Value) -> Value:
    """
    >>> parse_setting("clades.min_genomes", "4"), parse_setting("calls.model", "ZINB-mle")
    (4, 'zinb_mle')
    """
    check_setting(name)
    kind, field = _FIELDS[name]
    hint = get_type_hints(kind, include_extras=True)[field.name]
    if hint == Folder:
        if (
            not addresses.is_local(folder := addresses.absolute(str(given)))
            or not str(given).strip()
        ):
            raise InputError(f"{name} must be a folder that the workers have, not {given!r}")
        return folder
    text = str(given).strip().lower()
    if get_origin(hint) is Literal:
        choices = {plain_heading(choice): choice for choice in get_args(hint)}
        if plain_heading(text) not in choices:
            raise InputError(f"{name} must be one of {', '.join(get_args(hint))}, not {given!r}")
        return str(choices[plain_heading(text)])
    number_type, (least, most) = get_args(hint) or (hint, (0, math.inf))
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not least <= number <= min(most, 1e9) or number_type(number) != number:
        what = "a whole number" if number_type is int else "a number"
        raise InputError(
            f"{name} must be {what} from {least} to {min(most, 10**9):,}, not {given!r}"
        )
    # A value that equals the default must give the default's fingerprint, however it is spelt.
    value: Value = DEFAULTS[name] if number == DEFAULTS[name] else number_type(number)
    return value
