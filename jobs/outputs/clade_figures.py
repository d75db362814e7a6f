"""Gathering what each figure shows from a lake."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from lake.errors import InputError, first_few
from lake.jobs.given_clades import members_by_clade, stored_tree
from lake.jobs.inputs.names import known_reference
from lake.jobs.selection import rows_of, warn_if_stale
from lake.jobs.settings import Settings
from lake.jobs.stages.clade_calls import calls_by
from lake.jobs.stored_evidence import needs_of, read_evidence
from lake.jobs.stored_references import load_genome
from lake.kernels.clade_calls import joint_posterior
from lake.kernels.clade_posterior import joined
from lake.kernels.frequency_grids import STEPS
from lake.kernels.phylogeny import Tree, common_ancestors
from lake.kernels.sequences import Reals
from lake.kernels.zero_inflated import divergence_density
from lake.plots.clade_evidence import EITHER, MEMBERS, RELATIVE, Curves, draw_evidence
from lake.plots.clade_tree import draw_tree
from lake.plots.composition import draw_composition
from lake.plots.style import plain
from lake.store import schemas
from lake.store.snapshots import Snapshot

_EDGES = np.linspace(0, 1, 201)
_SNVS = "SNVs from the root"


def tree_figure(snapshot: Snapshot, reference: str | None, level: str) -> Figure:
    reference = known_reference(snapshot, reference)
    stored = snapshot.records(schemas.TREES, reference=reference)
    if (tree := stored_tree(stored)) and not len(
        snapshot.read(schemas.CLADES, reference=reference)
    ):
        return draw_tree(tree, {}, [], reference, _SNVS)
    clades = rows_of(snapshot, "clades", reference=reference).order("nesting, clade").to_dicts()
    coloured = _level(snapshot, reference, level)
    members = members_by_clade(snapshot.records(schemas.CLADE_MEMBERS, reference=reference))
    if tree:
        found = common_ancestors(tree, members.values())
        nodes = {clade: match.node for clade, match in zip(members, found, strict=True) if match}
        unit = _SNVS
    else:
        tree, nodes = _tree_of_clades(clades, members)
        unit = "Markers from the root"
    labels = {
        nodes[c["clade"]]: coloured.get(c["clade"], c["label"])
        for c in clades
        if c["clade"] in nodes
    }
    return draw_tree(tree, labels, [nodes[c] for c in coloured if c in nodes], reference, unit)


def composition_figure(
    snapshot: Snapshot, reference: str | None, level: str, cohort: str | None
) -> Figure:
    reference = known_reference(snapshot, reference)
    labels = _level(snapshot, reference, level)
    rows = rows_of(snapshot, "clade_composition", reference=reference, level=level, cohort=cohort)
    shares: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    columns = rows.project("cohort, sample_id, clade, abundance").order("ALL")
    for its_cohort, sample_id, clade, abundance in columns.fetchall():
        shares[its_cohort, sample_id][clade] = abundance
    shown = {sample: its for sample, its in shares.items() if None not in its.values()}
    if not shown:
        raise InputError(f"no sample has enough reads of {reference!r} for a composition")
    title = f"{plain(reference)}, level {plain(level)}"
    if hidden := len(shares) - len(shown):
        title += f" ({hidden:,} more had too few reads)"
    if stale := warn_if_stale(rows):
        title += f" ({stale:,} stale)"
    matrix = np.array([[its.get(clade, 0) for clade in labels] for its in shown.values()])
    return draw_composition(list(shown), list(labels.values()), matrix, title)


def clade_figure(
    snapshot: Snapshot, reference: str | None, cohort: str | None, sample_id: str, clade: str
) -> Figure:
    reference = known_reference(snapshot, reference)
    calls = rows_of(
        snapshot, "clade_calls", reference=reference, cohort=cohort, sample_id=sample_id
    )
    everything = calls.to_dicts()
    by_label = [call for call in everything if call["label"] == clade]
    found = [call for call in everything if call["clade"] == clade] or by_label
    if not found:
        names = first_few(sorted({call["label"] for call in everything}))
        raise InputError(f"no clade is named {clade!r}; there are {names}")
    if len(cohorts := sorted({call["cohort"] for call in found})) > 1:
        raise InputError(f"give --cohort; {first_few(cohorts)} each have a sample {sample_id!r}")
    call = found[0]
    key = {"reference": reference, "cohort": call["cohort"], "sample_id": sample_id}
    rows = {name: snapshot.rows(schemas.TABLES[name], its) for name, its in needs_of(key).items()}
    (record,) = snapshot.records(schemas.REFERENCE_GENOMES, reference=reference)
    genome = load_genome(snapshot.store.location, record["fasta"])
    choice, rules = Settings(snapshot.records(schemas.SETTINGS)).model(reference)
    barcodes, reads, error = read_evidence(rows, genome, filtered=choice.model == "tree")
    if call["clade"] not in (names_now := [barcode.name for barcode in barcodes.clades]):
        raise InputError(f"clade {clade!r} is no longer in the barcodes; refresh first")
    place = names_now.index(call["clade"])
    _, hits, depths, _ = reads[place]
    # The title must be of the same model as the curves, whether or not a refresh is due.
    fresh = calls_by(choice, rules, barcodes, reads, error)[place]
    call |= fresh._asdict() | {
        "stale": call["stale"] or abs(call["abundance"] - fresh.abundance) > 1e-6
    }

    abundance: Curves = {}
    divergence: Curves = {}
    if choice.model == "tree":
        chances, members, lone, both, _ = joint_posterior(barcodes.nesting, reads, error)[place]
        relatives = joined(lone, both._replace(upper=both.upper - both.lower[:, ::-1]))
        all_members = joined(members, both._replace(divergence=both.missing))
        on_grid = np.histogram(np.arange(0.5, STEPS) / STEPS, _EDGES, weights=chances[1:])[0]
        abundance = {MEMBERS: (_EDGES, on_grid), RELATIVE: _binned(relatives.upper, relatives.mass)}
        divergence = {
            MEMBERS: _binned(all_members.divergence, all_members.mass),
            RELATIVE: _binned(relatives.divergence, relatives.mass),
        }
    elif hits.any():
        grid, density = divergence_density(hits, depths)
        mass = np.diff(grid) * (density[1:] + density[:-1]) / 2
        divergence = {EITHER: _binned(np.stack([grid[:-1], grid[1:]], axis=1), mass / mass.sum())}
    return draw_evidence(hits, depths, abundance, divergence, _summary(call))


def _level(snapshot: Snapshot, reference: str, level: str) -> dict[str, str]:
    chosen = rows_of(snapshot, "levels", reference=reference, level=level)
    return dict(chosen.project("clade, label").order("label").fetchall())


def _tree_of_clades(
    clades: Sequence[Mapping[str, Any]], members: Mapping[str, frozenset[str]]
) -> tuple[Tree, dict[str, int]]:
    """An imported database has no tree, only its clades' nesting and numbers of markers."""
    children = defaultdict(list)
    for clade in clades:
        children[clade["parent"]].append(clade)
    rows, nodes = [(-1, np.nan, "")], {}
    stack = [(0, clade) for clade in reversed(children[None])]
    while stack:
        parent, clade = stack.pop()
        node = nodes[clade["clade"]] = len(rows)
        below = children[clade["clade"]]
        own = members[clade["clade"]].difference(*(members[child["clade"]] for child in below))
        rows += [(parent, clade["n_markers"], ""), *((node, 0, genome) for genome in sorted(own))]
        stack += [(node, child) for child in reversed(below)]
    parents, lengths, names = zip(*rows, strict=True)
    return Tree(
        np.array(parents), np.array(lengths), np.full(len(rows), np.nan), names, True
    ), nodes


def _binned(ranges: Reals, mass: Reals) -> tuple[Reals, Reals]:
    """Spread each box's mass evenly over its range."""
    widths = np.maximum(np.diff(ranges), 1e-12)
    return _EDGES, np.diff(mass @ ((_EDGES - ranges[:, :1]) / widths).clip(0, 1))


def _summary(call: Mapping[str, Any]) -> str:
    label, cohort, sample = (plain(call[name]) for name in ("label", "cohort", "sample_id"))
    text = f"{label} in {cohort} / {sample}\n{call['status']}"
    if call["status"] == "present":
        text += " at {abundance:.3f} ({abundance_low:.3f} to {abundance_high:.3f})".format(**call)
    if call["novel_abundance"]:
        text += (
            f"; a relative at {call['novel_abundance']:.3f}, divergence {call['divergence']:.2f}"
        )
    return text + (" (stale)" if call["stale"] else "")
