"""Stages `gene`, a genome's proteins, and `protein`, which finds the first genome of each."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator

import duckdb
import pyarrow as pa

from lake.formats.fasta import parse_fasta
from lake.jobs.engine.planner import LakeState
from lake.jobs.engine.stage import Output, Stage, Task, Unit, as_chunks
from lake.kernels.domain_search import call_proteins
from lake.store.domain_schemas import (
    GENE_CALLS,
    GENOMES,
    LIBRARY_BLOCKS,
    NEW_PROTEINS,
    PROTEIN_SHARES,
    PROTEINS,
)

_ROWS_PER_GROUP = 1 << 16
_FIRSTS = """
    SELECT arg_min(genome, place) AS genome, protein
    FROM proteins JOIN places USING (genome) GROUP BY protein ORDER BY ALL
"""
_SHARES = """
    SELECT genome, count(*) AS n_proteins, md5(string_agg(protein, '' ORDER BY protein)) AS digest
    FROM firsts GROUP BY genome
"""


def plan_genes(state: LakeState) -> Iterator[Unit]:
    for record in state.records(GENOMES):
        if any((inputs := {kind: record[kind] for kind in ("assembly", "proteins")}).values()):
            yield Unit({"genome": record["genome"]}, inputs)


def find_genes(task: Task) -> Output:
    contigs, given = (
        [letters for _, letters in parse_fasta(task.location.get_object(digest))] if digest else []
        for digest in map(task.unit.inputs.get, ("assembly", "proteins"))
    )
    copies = Counter([letters.decode() for letters in given] or call_proteins(contigs))
    names = [hashlib.sha256(protein.encode()).hexdigest()[:24] for protein in copies]
    summary = {"n_proteins": copies.total(), "length": sum(map(len, contigs)) or None}
    rows = pa.table({"protein": names, "copies": list(copies.values()), "sequence": list(copies)})
    return {
        GENE_CALLS.name: as_chunks([summary]),
        PROTEINS.name: [rows] if copies else [],
    }


def genomes_with_proteins(state: LakeState) -> dict[str, str]:
    """The fingerprint of each one's proteins, in the order in which they were added."""
    finished = state.finished(GENE)
    records = sorted(state.records(GENOMES), key=lambda r: r["ordinal"])
    found = ((record["genome"], finished.get(GENE.unit_name(record))) for record in records)
    return {genome: fingerprint for genome, fingerprint in found if fingerprint}


def plan_shares(state: LakeState) -> Iterator[Unit]:
    if genomes := list(genomes_with_proteins(state).items()):
        for library in state.read(LIBRARY_BLOCKS)["library"].unique().to_pylist():
            yield Unit({"library": library}, {"genomes": genomes}, needs={PROTEINS.name: {}})


def share_out(task: Task) -> Output:
    names, columns = [genome for genome, _ in task.unit.inputs["genomes"]], ["genome", "protein"]
    chunks = task.rows[PROTEINS.name].chunks(columns)
    batches = (batch for chunk in chunks for batch in chunk.to_batches())
    with duckdb.connect(config={"threads": 1, "temp_directory": ""}) as connection:
        connection.register(
            "proteins", pa.RecordBatchReader.from_batches(PROTEINS.project(columns), batches)
        )
        connection.register("places", pa.table({"genome": names, "place": range(len(names))}))
        connection.register("firsts", firsts := connection.sql(_FIRSTS).to_arrow_table())
        shares = connection.sql(_SHARES).to_arrow_table()
    groups = (firsts.slice(at, _ROWS_PER_GROUP) for at in range(0, len(firsts), _ROWS_PER_GROUP))
    return {NEW_PROTEINS.name: groups, PROTEIN_SHARES.name: [shares]}


GENE = Stage(
    "gene",
    version=1,
    key=("genome",),
    tables=(GENE_CALLS, PROTEINS),
    plan=plan_genes,
    run=find_genes,
)
PROTEIN = Stage(
    "protein",
    version=1,
    key=("library",),
    tables=(NEW_PROTEINS, PROTEIN_SHARES),
    plan=plan_shares,
    run=share_out,
)
