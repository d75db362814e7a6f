"""`add reference`: copy a reference, its isolates and its tree into the lake."""

from __future__ import annotations

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from lake.errors import InputError, first_few
from lake.formats.fasta import ENDINGS, format_fasta, read_fasta, read_reference
from lake.formats.isolate_sheets import genome_name, read_isolates
from lake.formats.sources import split_name
from lake.formats.trees import format_newick, parse_tree, read_tree_text
from lake.jobs.inputs.names import check_name
from lake.kernels.phylogeny import Tree
from lake.store.commits import Change, commit
from lake.store.location import object_digest
from lake.store.schemas import CONTIGS, ISOLATES, REFERENCE_GENOMES
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)


def add_reference(
    store: Store,
    name: str,
    *,
    fasta: str | None,
    assemblies: Sequence[str],
    sheet: str | None,
    tree: str | None,
    build_tree: bool,
    replace_isolates: bool,
) -> None:
    check_name("reference", name)
    if split_name(name, ENDINGS)[1] and Path(name).is_file():
        raise InputError(f"{name}: is a file; give the reference's NAME before its assemblies")
    if tree and build_tree:
        raise InputError("give --tree or --build-tree, not both")
    contigs = read_reference(fasta) if fasta else []
    sequence = format_fasta(contigs)
    uris = read_isolates(assemblies, sheet)
    for genome, uri in uris.items():
        check_name(f"{sheet or uri}: genome", genome)
    # An assembly is read once to be checked and, if new, once to be copied, so that a refusal
    # leaves nothing behind and only one assembly is ever in memory.
    digests = {genome: object_digest(_canonical(uri)) for genome, uri in uris.items()}
    given_tree = parse_tree(read_tree_text(tree), tree) if tree else None
    newick = b""

    def build(snapshot: Snapshot) -> list[Change]:
        nonlocal newick
        known = next(iter(snapshot.records(REFERENCE_GENOMES, reference=name)), None)
        if known is None and not fasta:
            others = first_few(snapshot.read(REFERENCE_GENOMES)["reference"].to_pylist()) or "none"
            raise InputError(
                f"reference {name!r} is new, so give its --fasta; the lake has {others}"
            )
        if known and fasta and known["fasta"] != object_digest(sequence):
            raise InputError(
                f"{fasta}: differs from the sequence of reference {name!r}, which stored positions "
                "refer to; add it under another name"
            )
        stored = {r["genome"]: r["assembly"] for r in snapshot.records(ISOLATES, reference=name)}
        new = [genome for genome, digest in digests.items() if stored.get(genome) != digest]
        if not replace_isolates and (clashes := [genome for genome in new if genome in stored]):
            raise InputError(
                f"{uris[clashes[0]]}: reference {name!r} has another assembly named "
                f"{clashes[0]!r}; rename this one, or give --replace"
            )

        record = dict(known or {"reference": name, "fasta": object_digest(sequence), "tree": None})
        if given_tree and tree:
            newick = _fit_tree(given_tree, tree, {*stored, *digests})
            record["tree"] = object_digest(newick)
        elif build_tree:
            record["tree"] = None

        changes = []
        if record != known:
            rows = REFERENCE_GENOMES.from_records([record])
            changes.append(Change(REFERENCE_GENOMES, [{"reference": name}], rows))
        if known is None:
            rows = CONTIGS.from_records(
                {"reference": name, "contig": contig, "ordinal": ordinal, "length": len(letters)}
                for ordinal, (contig, letters) in enumerate(contigs, 1)
            )
            changes.append(Change(CONTIGS, rows=rows))
        if new:
            keys = [{"reference": name, "genome": genome} for genome in new]
            rows = ISOLATES.from_records({**k, "assembly": digests[k["genome"]]} for k in keys)
            changes.append(Change(ISOLATES, keys, rows))
        return changes

    location = store.location
    location.exists()  # Refuses a newer format.
    build(store.snapshot())  # Any refusal comes now, before anything is written.
    location.create()
    for content in filter(None, (sequence, newick)):
        location.put_object(content)
    for genome, uri in uris.items():
        if location.has_object(digests[genome]):
            continue
        if location.put_object(_canonical(uri)) != digests[genome]:
            raise InputError(f"{uri}: changed while it was being added")
    snapshot = commit(store, "add reference", build)
    _report(snapshot, name)


def _canonical(uri: str) -> bytes:
    """An assembly's sequence alone, so that renamed contigs or rewrapped lines change nothing."""
    return format_fasta((str(n), letters) for n, (_, letters) in enumerate(read_fasta(uri), 1))


def _fit_tree(tree: Tree, uri: str, genomes: Collection[str]) -> bytes:
    """Name tips as the lake names genomes, since some builders keep a file's endings."""
    taken = set(tree.names)
    names = []
    for tip in tree.names:
        bare = genome_name(tip)
        names.append(bare if tip not in genomes and bare in genomes and bare not in taken else tip)
        taken.add(names[-1])
    if taken.isdisjoint(genomes):
        raise InputError(
            f"{uri}: no tip is named after an isolate. Tips: {first_few(tree.tip_names, 3)}. "
            f"Isolates: {first_few(sorted(genomes), 3) or 'none'}. --isolates SHEET names genomes"
        )
    rooting = "[&R] " if tree.rooted else "[&U] "
    return (rooting + format_newick(replace(tree, names=tuple(names)))).encode()


def _report(snapshot: Snapshot, name: str) -> None:
    (record,) = snapshot.records(REFERENCE_GENOMES, reference=name)
    genomes = set(snapshot.read(ISOLATES, reference=name)["genome"].to_pylist())
    held = f"{len(genomes)} isolate(s)" if genomes else "no isolates, so it gives pileups only"
    logger.info("Reference %r has %s.", name, held)
    if record["tree"]:
        text = snapshot.store.location.get_object(record["tree"]).decode()
        tips = set(parse_tree(text, name).tip_names)
        if spare := sorted(tips - genomes):
            logger.warning("Tips without an isolate are pruned: %s.", first_few(spare))
        if unplaced := sorted(genomes - tips):
            logger.warning(
                "Isolates that are not in the given tree are left out: %s. "
                "Give a new --tree, or --build-tree.",
                first_few(unplaced),
            )
