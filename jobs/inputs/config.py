"""`config`: show and change the settings that a lake keeps."""

from __future__ import annotations

import json
import re
from typing import Any

from lake.errors import InputError
from lake.jobs.inputs.names import known_reference
from lake.jobs.settings import (
    DEFAULTS,
    LAKE_WIDE,
    Settings,
    Value,
    check_setting,
    descriptions,
    parse_setting,
)
from lake.store.commits import Change, commit
from lake.store.schemas import SETTINGS
from lake.store.snapshots import Snapshot, Store


def show_settings(
    snapshot: Snapshot, name: str | None, reference: str | None
) -> list[dict[str, Any]]:
    """The values in force for `reference`, or the lake's own and every reference's exceptions."""
    if name is not None:
        check_setting(name)
    settings, described = Settings(snapshot.records(SETTINGS)), descriptions()
    scope = "" if reference is None else known_reference(snapshot, reference)
    return [
        {
            "name": setting,
            "reference": where or None,
            "value": settings.value(setting, where),
            "default": default,
            "meaning": re.sub(r"\[(.*?)\]\(.*?\)", r"\1", described[setting]["meaning"]),
        }
        for setting, default in DEFAULTS.items()
        if name in (None, setting)
        for where in [scope, *(r for r, n in settings.changed if n == setting and r and not scope)]
    ]


def change_setting(store: Store, name: str, value: Value | None, reference: str | None) -> None:
    """A `value` of None takes back an earlier change."""
    check_setting(name)
    if reference is not None and name.startswith(LAKE_WIDE):
        raise InputError(f"{name} holds for the whole lake, so leave out --reference")
    text = None if value is None else json.dumps(parse_setting(name, value))

    def build(snapshot: Snapshot) -> list[Change]:
        scope = "" if reference is None else known_reference(snapshot, reference)
        key = {"reference": scope, "name": name}
        wanted = [] if text is None else [key | {"value": text}]
        if snapshot.records(SETTINGS, **key) == wanted:
            return []
        return [Change(SETTINGS, [key], SETTINGS.from_records(wanted))]

    commit(store, "config", build)
