"""`add pangenome`: a gene-presence matrix, and the tree of its genomes."""

from __future__ import annotations

import difflib
import json
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lake.errors import InputError
from lake.formats.gene_matrices import GeneMatrix, read_matrix
from lake.formats.trees import parse_tree, read_tree_text
from lake.jobs.inputs.groups import own_isolates
from lake.jobs.inputs.names import check_name, known_reference, reference_record
from lake.jobs.stored_pangenomes import FEWEST_TIPS, block_objects, load_genomes
from lake.kernels.gene_turnover import FEW_GENOMES
from lake.kernels.phylogeny import Tree
from lake.store.commits import Change, commit, update
from lake.store.files import write_file
from lake.store.location import object_digest
from lake.store.pangenome_schemas import GENE_BLOCKS, GENE_PRESENCE, PANGENOMES
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)

_CELLS_AT_ONCE, _MOST_HINTS = 1 << 22, 5
_UNITS = {
    "years": r"y|yrs?|years?",
    "days": r"d|days?",
    "snvs": r"sn[vp]s?|mutations?|substitutions?",
    "substitutions per site": r"(subs|substitutions?|sn[vp]s?) (per )?site",
}


@dataclass(frozen=True)
class Request:
    name: str
    matrix: str | None
    tree: str | None
    reference: str | None
    units: str | None
    prune: bool
    replace: bool


def add_pangenome(store: Store, request: Request) -> None:
    check_name("pangenome", name := request.name)
    if request.tree and request.reference:
        raise InputError("give --tree or --reference, not both")
    key, location = {"pangenome": name}, store.location
    stored = next(iter((before := store.snapshot()).records(PANGENOMES, **key)), {})
    if not stored and not (request.matrix and (request.tree or request.reference)):
        raise InputError(f"pangenome {name!r} is new, so give --matrix, and --tree or --reference")

    reference = None if request.tree else request.reference or stored["reference"]
    text, tree = None, None
    if reference is None:
        if request.tree:
            text, source = read_tree_text(request.tree), request.tree
        else:
            text, source = location.get_object(stored["tree"]).decode(), "its tree"
        tree = parse_tree(text, source)
        _check_lengths(tree, source)
        tips = tree.tip_names
    else:
        tips = _isolates(before, reference)
    matrix = read_matrix(request.matrix, tips) if request.matrix else None
    genomes = matrix.genomes if matrix else load_genomes(location, stored["genomes"])
    if matrix or request.tree or request.reference:
        _check_tips(
            tips, genomes, request.matrix or "its matrix", lenient=request.prune or not tree
        )

    objects = {"tree": text.encode() if text else None, "genomes": json.dumps(genomes).encode()}
    record = stored | key | {"n_genomes": len(genomes), "reference": reference}
    record |= {column: content and object_digest(content) for column, content in objects.items()}
    record["units"] = _units(request, stored, record)
    blocks = before.records(GENE_BLOCKS, **key)
    contents = list(block_objects(matrix)) if matrix else []
    given = [
        key | {"block": f"{n:04}", "genes": object_digest(its)} for n, its in enumerate(contents, 1)
    ]
    is_new = bool(matrix) and (given != blocks or record["genomes"] != stored["genomes"])
    others = any(record[column] != stored.get(column) for column in ("tree", "reference"))
    if stored and (is_new or others) and not request.replace:
        what = "matrix" if is_new else "tree"
        raise InputError(f"pangenome {name!r} has another {what}; --replace takes this one")

    location.create()
    with store.lease():
        changes = []
        for content in filter(None, (*objects.values(), *contents)):
            location.put_object(content)
        if matrix and is_new:
            record["n_genes"] = len(matrix.genes)
            rows = (GENE_PRESENCE.conform(chunk, key) for chunk in _presence_rows(matrix))
            file = write_file(location, GENE_PRESENCE, rows)
            changes.append(Change(GENE_PRESENCE, [key], files=[file] if file else []))
            changes.append(Change(GENE_BLOCKS, [key], GENE_BLOCKS.from_records(given)))

        def build(snapshot: Snapshot) -> list[Change]:
            now = snapshot.records(PANGENOMES, **key)
            if now not in ([stored] if stored else [], [record]):
                raise InputError(f"pangenome {name!r} was changed meanwhile; add it again")
            if reference is not None:
                known_reference(snapshot, reference)
            return [*changes, *update(PANGENOMES, PANGENOMES.key, now, [record])]

        commit(store, "add pangenome", build)
    _report(record, len(set(tips).intersection(genomes)), tree)


def _isolates(snapshot: Snapshot, reference: str) -> list[str]:
    record = reference_record(snapshot, reference)
    if record["classifier"]:
        raise InputError(f"reference {reference!r} was imported, and has no tree; give --tree")
    return list(own_isolates(snapshot, reference))


def _check_lengths(tree: Tree, source: str) -> None:
    lengths = tree.length[1:]
    if lacking := np.count_nonzero(~np.isfinite(lengths)):
        raise InputError(f"{source}: {lacking} of its {len(lengths)} branches have no length")
    if not (lengths > 0).any():
        raise InputError(f"{source}: none of its branches is longer than 0")


def _check_tips(tips: Sequence[str], genomes: Collection[str], source: str, lenient: bool) -> None:
    missing, spare = sorted(set(tips).difference(genomes)), sorted(set(genomes).difference(tips))
    if missing:
        hints = []
        for tip in missing[:_MOST_HINTS]:
            near = difflib.get_close_matches(tip, spare, 2, 0.4)
            hints.append(f"{tip!r}" + f" (nearest: {', '.join(map(repr, near))})" * bool(near))
        more = f" and {len(missing) - len(hints)} more" * (len(missing) > len(hints))
        fault = f"{source}: lacks {len(missing)} of the tree's {len(tips)} tips: "
        fault += ", ".join(hints) + more
        if len(tips) - len(missing) < FEWEST_TIPS:
            raise InputError(fault)
        if not lenient:
            raise InputError(f"{fault}. Mend their names, or give --prune to leave them out")
        logger.warning("%s. They are left out.", fault)
    elif len(tips) < FEWEST_TIPS:
        raise InputError(f"the tree has {len(tips)} tips, and needs at least {FEWEST_TIPS}")


def _units(request: Request, stored: dict[str, Any], record: dict[str, Any]) -> str | None:
    """Those of an earlier tree say nothing of a new one."""
    units = None
    if request.units is not None:
        check_name("unit", text := " ".join(re.split(r"[\s/_-]+", request.units.lower())).strip())
        units = next((name for name, its in _UNITS.items() if re.fullmatch(its, text)), text)
    if record["reference"]:
        if units not in (None, "snvs"):
            raise InputError(f"a reference's tree is in snvs, not {units}")
        return "snvs"
    return units or (stored["units"] if stored.get("tree") == record["tree"] else None)


def _presence_rows(matrix: GeneMatrix) -> Iterator[pa.Table]:
    genomes, step = pa.array(matrix.genomes), _CELLS_AT_ONCE // len(matrix.genomes) + 1
    for some in (slice(start, start + step) for start in range(0, len(matrix.genes), step)):
        rows, columns = (its.astype(np.int32) for its in np.nonzero(matrix.presence(some)))
        yield pa.table(
            {
                "genome": pa.DictionaryArray.from_arrays(columns, genomes),
                "gene": pa.DictionaryArray.from_arrays(rows, matrix.genes[some]),
            }
        )


def _report(record: dict[str, Any], tips: int, tree: Tree | None) -> None:
    logger.info(
        "Pangenome %r has %s genes in %s genomes, of which %s are in its tree.",
        *(record["pangenome"], *(f"{n:,}" for n in (record["n_genes"], record["n_genomes"], tips))),
    )
    if tips < FEW_GENOMES:
        logger.warning(
            "Under %d genomes are few for a fit, and its results will say so.", FEW_GENOMES
        )
    if not record["units"]:
        logger.info("To compare it with others, give its tree's --units, such as years or snvs.")
    if tree and not tree.rooted:
        logger.warning(
            "Its tree looks unrooted. It is used as rooted in the file, and depths depend on that."
        )
    if tree and (negative := np.count_nonzero(tree.length[1:] < 0)):
        logger.warning("%d negative branch length(s) count as 0.", negative)
