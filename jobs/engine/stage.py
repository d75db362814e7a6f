"""What a stage tells the engine: its units of work, what they depend on, and how to do one."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

import pyarrow as pa

from lake.store.files import Rows
from lake.store.location import Location
from lake.store.tables import Key, Table

if TYPE_CHECKING:
    from lake.jobs.engine.planner import LakeState

Item = TypeVar("Item")
Rules = TypeVar("Rules")

_as_json = json.JSONEncoder(sort_keys=True).encode


@dataclass(frozen=True, slots=True)
class Unit:
    key: Key
    """The stage's key columns, and any others that `failures` should show."""
    inputs: Mapping[str, Any]
    """Plain data that identify everything the result depends on."""
    settings: tuple[Any, ...] = ()
    """The frozen dataclasses of rules that the result depends on."""
    needs: Mapping[str, Key] = field(default_factory=dict)
    """The stored rows that the work reads, by TABLE or TABLE/LABEL. `inputs` must cover them."""
    reads: Mapping[str, int] = field(default_factory=dict)
    """The size of each file outside the lake that the work reads."""
    hints: Mapping[str, Any] = field(default_factory=dict)
    """Plain data that the work uses and that cannot change its result."""
    bundle: tuple[str, ...] | None = None
    """Pending units with the same bundle go to one worker, and are prepared together."""
    problem: str | None = None
    """Why the unit cannot be done. It is recorded as a failure, and any earlier result stays."""


@dataclass(frozen=True)
class Task:
    """A unit as a worker receives it."""

    location: Location
    unit: Unit
    fingerprint: str
    rows: Mapping[str, Rows]
    notes: list[str] = field(default_factory=list)
    """The work may add messages for the user here."""
    prepared: Any = None
    """What the stage's `prepare` gave for the unit's bundle."""

    def rules(self, kind: type[Rules]) -> Rules:
        return next(rules for rules in self.unit.settings if isinstance(rules, kind))


Output = Mapping[str, Iterable[pa.Table]]
"""Chunks of rows for each of a stage's tables, by name, without the unit's key columns."""


@dataclass(frozen=True)
class Stage:
    name: str
    version: int
    """Raise it with any change to the code that changes results."""
    key: tuple[str, ...]
    """The columns that identify a unit. Each of `tables` has them in its own key."""
    tables: tuple[Table, ...]
    plan: Callable[[LakeState], Iterable[Unit]]
    """Lists every unit that should exist. Stored results of any other unit are removed."""
    run: Callable[[Task], Output]
    prepare: Callable[[Sequence[Task]], Any] | None = None
    """Does the work that a bundle's units share. No result may depend on which are pending."""
    batch_size: int = 1
    recheck: Callable[[LakeState, bool], None] | None = None
    """Looks at inputs outside the lake before planning, and tells the state what has changed.

    Its second argument asks it to look at those too that cost a request.
    """

    def key_of(self, record: Mapping[str, Any]) -> dict[str, str]:
        return {name: record[name] for name in self.key}

    def unit_name(self, key: Key) -> str:
        return "/".join(escaped(key[name]) for name in self.key)

    def unit_key(self, unit_name: str) -> dict[str, str]:
        return dict(zip(self.key, map(unquote, unit_name.split("/")), strict=True))

    def fingerprint(self, unit: Unit) -> str:
        recipe = _recipe(self.name, self.version, unit.settings)
        described = recipe + _as_json(unit.inputs)
        return hashlib.sha256(described.encode()).hexdigest()[:32]


def escaped(name: str) -> str:
    """As one part of a unit's name, in which slashes join the parts."""
    return name.replace("%", "%25").replace("/", "%2F")


def as_chunks(records: Sequence[Mapping[str, Any]]) -> list[pa.Table]:
    """Records, of which there may be none, as one table's part of an `Output`."""
    return [pa.Table.from_pylist(records)] if records else []


@lru_cache(maxsize=256)
def _recipe(name: str, version: int, settings: tuple[Any, ...]) -> str:
    return json.dumps([name, version, [asdict(rules) for rules in settings]])


def bundled(items: Iterable[Item], unit_of: Callable[[Item], Unit]) -> list[list[Item]]:
    """Gather jobs or tasks by their units' bundles, in the order of each bundle's first."""
    bundles: dict[object, list[Item]] = {}
    for place, item in enumerate(items):
        bundles.setdefault(unit_of(item).bundle or place, []).append(item)
    return list(bundles.values())
