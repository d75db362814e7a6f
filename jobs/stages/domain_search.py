"""Stages `search`, the domains of a genome's new proteins, and `domain`, those of all of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow.compute as pc
from scipy import sparse

from lake.formats.domain_tables import DomainCounts
from lake.jobs.domain_sets import count_rows, summaries
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.jobs.stages.proteins import PROTEIN, genomes_with_proteins, plan_shares
from lake.kernels.domain_search import find_domains
from lake.store.domain_schemas import (
    FOUND_COUNTS,
    FOUND_SETS,
    LIBRARY_BLOCKS,
    NEW_PROTEINS,
    PROTEIN_DOMAINS,
    PROTEIN_SHARES,
    PROTEINS,
)
from lake.store.files import Rows

_PROTEINS_PER_BUNDLE = 2000
"""Loading a large library takes as long as searching a few hundred proteins."""


def _libraries(state: LakeState) -> dict[str, list[str]]:
    blocks = defaultdict(list)
    for record in state.records(LIBRARY_BLOCKS):
        blocks[record["library"]].append(record["profiles"])
    return blocks


def plan_searches(state: LakeState) -> Iterator[Unit]:
    libraries, genomes, so_far = _libraries(state), genomes_with_proteins(state), Counter[str]()
    for share in state.records(PROTEIN_SHARES):
        key = SEARCH.key_of(share)
        if key["library"] in libraries and key["genome"] in genomes:
            so_far[key["library"]] += share["n_proteins"]
            yield Unit(
                key,
                {"proteins": share["digest"], "profiles": libraries[key["library"]]},
                needs={NEW_PROTEINS.name: key, PROTEINS.name: {"genome": key["genome"]}},
                bundle=(key["library"], str(so_far[key["library"]] // _PROTEINS_PER_BUNDLE)),
            )


def search(tasks: Sequence[Task]) -> dict[str, list[dict[str, Any]]]:
    """The rows of each genome."""
    from lake.formats.profile_libraries import load_profiles, profile_name

    proteins = []
    for task in tasks:
        new = task.rows[NEW_PROTEINS.name].read(["protein"])["protein"].combine_chunks()
        proteins += (
            task.rows[PROTEINS.name].read().filter(pc.field("protein").isin(new)).to_pylist()
        )
    blocks = map(tasks[0].location.get_object, tasks[0].unit.inputs["profiles"])
    profiles, rows = (its for block in blocks for its in load_profiles(block)), defaultdict(list)
    for profile, hits in find_domains(profiles, [protein["sequence"] for protein in proteins]):
        for place, count in hits.items():
            found = proteins[place]
            row = {"protein": found["protein"], "domain": profile_name(profile), "count": count}
            rows[found["genome"]].append(row)
    return rows


def store_hits(task: Task) -> Output:
    rows = task.prepared[task.unit.key["genome"]]
    return {PROTEIN_DOMAINS.name: as_chunks(rows)}


def plan_counts(state: LakeState) -> Iterator[Unit]:
    behind = {
        unit.key["library"]
        for stage, units in ((PROTEIN, plan_shares(state)), (SEARCH, plan_searches(state)))
        for unit in units
        if not state.has_finished(stage, unit)
    }
    genomes = genomes_with_proteins(state)
    for library, profiles in _libraries(state).items():
        for genome, proteins in genomes.items():
            # Which genome a protein was searched under changes no count.
            unit = Unit(
                {"library": library, "genome": genome},
                {"proteins": proteins, "profiles": profiles},
                needs={
                    PROTEIN_DOMAINS.name: {"library": library},
                    PROTEINS.name: {"genome": genome},
                },
            )
            waits = library in behind and not state.has_finished(DOMAIN, unit)
            yield replace(unit, problem="waits for the search of its proteins") if waits else unit


def count(task: Task) -> Output:
    places, domains, hits = _hits(task.rows[PROTEIN_DOMAINS.name])
    own = task.rows[PROTEINS.name].read(["protein", "copies"]).to_pydict()
    found = [
        (places[p], n) for p, n in zip(own["protein"], own["copies"], strict=True) if p in places
    ]
    rows, copies = np.array(found, np.int64).reshape(-1, 2).T
    totals = copies @ hits[rows]
    seen = np.flatnonzero(totals)
    table = DomainCounts([""], [domains[n] for n in seen], sparse.csr_array(totals[None, seen]))
    return {
        FOUND_SETS.name: as_chunks(summaries(table, "search")),
        FOUND_COUNTS.name: [count_rows(table).drop_columns("genome")],
    }


@lru_cache(maxsize=1)
def _hits(rows: Rows) -> tuple[dict[str, int], list[str], sparse.csr_array]:
    """Each protein's row, the domains, and [proteins, domains]."""
    table = rows.read(["protein", "domain", "count"])
    proteins, domains = (
        table[name].combine_chunks().dictionary_encode() for name in ("protein", "domain")
    )
    entries = table["count"].to_numpy(), (proteins.indices.to_numpy(), domains.indices.to_numpy())
    hits = sparse.csr_array(entries, (len(proteins.dictionary), len(domains.dictionary)))
    places = {name: place for place, name in enumerate(proteins.dictionary.to_pylist())}
    return places, domains.dictionary.to_pylist(), hits


SEARCH = Stage(
    "search",
    version=1,
    key=("library", "genome"),
    tables=(PROTEIN_DOMAINS,),
    plan=plan_searches,
    run=store_hits,
    prepare=search,
)
DOMAIN = Stage(
    "domain",
    version=1,
    key=SEARCH.key,
    tables=(FOUND_SETS, FOUND_COUNTS),
    plan=plan_counts,
    run=count,
    batch_size=64,
)
