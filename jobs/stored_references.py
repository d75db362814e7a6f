"""References as stages use them."""

from __future__ import annotations

from functools import lru_cache

from lake.formats.fasta import Contigs, parse_fasta
from lake.jobs.engine.planner import LakeState
from lake.kernels.sequences import Genome
from lake.store.location import Location
from lake.store.schemas import REFERENCE_GENOMES


class References:
    """The lake's references, by name."""

    def __init__(self, state: LakeState) -> None:
        self.records = {record["reference"]: record for record in state.records(REFERENCE_GENOMES)}
        self.fasta: dict[str, str] = {name: r["fasta"] for name, r in self.records.items()}
        self.group: dict[str, list[str]] = {}
        """The references that each competes with, itself included."""
        groups: dict[str, list[str]] = {}
        for name, record in self.records.items():
            group = record["reference_group"]
            self.group[name] = groups.setdefault(group, []) if group else []
            self.group[name].append(name)

    def competing(self, name: str) -> tuple[str, ...]:
        """The sequences of a reference's group, in an order that does not depend on names."""
        return tuple(sorted(self.fasta[member] for member in self.group[name]))


def load_contigs(location: Location, digest: str) -> Contigs:
    return parse_fasta(location.get_object(digest))


@lru_cache(maxsize=4)
def load_genome(location: Location, digest: str) -> Genome:
    return Genome.from_contigs(load_contigs(location, digest))
