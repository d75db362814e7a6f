"""Naming a new build's clades from the stored record of what each name has stood for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from lake.jobs.engine.stage import Task
from lake.jobs.site_columns import codes_of, sites_of
from lake.kernels.clade_markers import Clade
from lake.kernels.clade_names import Lineage, name_clades, remember
from lake.kernels.core_sites import CoreAlignment
from lake.kernels.sequences import Genome, N
from lake.store.files import select
from lake.store.location import object_digest
from lake.store.schemas import BARCODES, CLADE_NAMES


def name_stored_clades(
    task: Task, reference: Genome, clades: Sequence[Clade], alignment: CoreAlignment
) -> tuple[list[str], Mapping[str, Lineage]]:
    """Name the clades, and return the record of all names with theirs brought up to date."""
    earlier = {
        record["clade"]: Lineage(frozenset(record["inside"]), frozenset(record["outside"]))
        for record in task.rows[CLADE_NAMES.name].read().to_pylist()
    }
    # A genome's name can be given to another, so an assembly is known by its content. Reads can
    # move or grow, so they are known by name for as long as they fit the earlier markers.
    assemblies = task.unit.inputs["assemblies"]
    identity = {g: (assemblies[g] or object_digest(g.encode()))[:16] for g in alignment.genomes}
    from_reads = {row: identity[g] for row, g in enumerate(alignment.genomes) if not assemblies[g]}
    if from_reads and (changed := _misfits(task, reference, alignment, from_reads, earlier)):
        earlier = {
            name: Lineage(inside - changed, outside - changed)
            for name, (inside, outside) in earlier.items()
        }

    everyone = frozenset(identity.values())
    members = [frozenset(identity[genome] for genome in clade.members) for clade in clades]
    names = name_clades(members, [clade.parent for clade in clades], everyone, earlier)
    return names, remember(earlier, dict(zip(names, members, strict=True)), everyone)


def _misfits(
    task: Task,
    reference: Genome,
    alignment: CoreAlignment,
    identities: Mapping[int, str],
    earlier: Mapping[str, Lineage],
) -> set[str]:
    """Of these rows, those that have left or entered a clade, by that clade's earlier markers."""
    stored, misfits = task.rows[BARCODES.name].read(), set()
    for name, (inside, outside) in earlier.items():
        markers = select(stored, {"clade": name})
        _, columns, places = np.intersect1d(
            alignment.sites, sites_of(reference, markers), return_indices=True
        )
        calls = alignment.alleles[:, columns][[*identities]]
        carried = (calls == codes_of(markers["allele"])[places]).sum(axis=1)
        for identity, has, called in zip(
            identities.values(), carried, (calls != N).sum(axis=1), strict=True
        ):
            if called and identity in (outside if has > called / 2 else inside):
                misfits.add(identity)
    return misfits
