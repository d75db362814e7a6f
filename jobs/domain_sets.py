"""Counts of domains as the rows that the lake stores, whether they were given or found."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa

from lake.formats.domain_tables import DomainCounts
from lake.kernels.abundance_models import spectrum_of


def summaries(table: DomainCounts, origin: str) -> list[dict[str, Any]]:
    """A genome's digest does not depend on the table's order, or on its other genomes."""
    marks = [hashlib.sha256(name.encode()).digest()[:8] for name in table.domains]
    hashes, counts, rows = np.frombuffer(b"".join(marks), np.uint64), table.counts, []
    for start, end in zip(counts.indptr[:-1], counts.indptr[1:], strict=True):
        own, copies = hashes[counts.indices[start:end]], counts.data[start:end].astype(np.int64)
        order, spectrum = np.argsort(own), spectrum_of(copies)
        rows.append(
            {
                "origin": origin,
                "n_families": len(own),
                "n_domains": int(copies.sum()),
                "copies": spectrum.counts.astype(int).tolist(),
                "families": spectrum.families.astype(int).tolist(),
                "digest": hashlib.sha256(
                    own[order].tobytes() + copies[order].tobytes()
                ).hexdigest()[:32],
            }
        )
    return rows


def count_rows(table: DomainCounts) -> pa.Table:
    entries = table.counts.tocoo()
    genomes, domains = (pa.array(its, pa.string()) for its in (table.genomes, table.domains))
    return pa.table(
        {
            "genome": genomes.take(entries.row),
            "domain": domains.take(entries.col),
            "count": entries.data,
        }
    )
