"""`add reference`: copy a reference, and what defines its clades, into the lake."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lake.errors import InputError, first_few
from lake.formats.addresses import file_name, split_name
from lake.formats.alignments import header_of
from lake.formats.classifiers import parse_classifier, read_classifier_bytes
from lake.formats.fasta import ENDINGS, Contigs, format_fasta, read_reference
from lake.formats.isolate_sheets import genome_name, read_isolates
from lake.formats.trees import format_newick, parse_tree, read_tree_text
from lake.jobs.inputs.groups import (
    check_joining,
    relatives_of,
    report_close_references,
    report_pileups_to_redo,
    share_out,
)
from lake.jobs.inputs.isolates import Entry, NewIsolates, isolate_changes
from lake.jobs.inputs.names import check_name, reference_record
from lake.jobs.stored_references import load_contigs
from lake.kernels.imported_clades import reference_mismatch
from lake.kernels.phylogeny import Tree
from lake.kernels.sequences import Genome
from lake.kernels.sketches import sketch
from lake.store.commits import Change, commit
from lake.store.location import object_digest
from lake.store.schemas import CLADES, CONTIGS, ISOLATES, REFERENCE_GENOMES
from lake.store.snapshots import Snapshot, Store

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The options of `add reference`, with absolute addresses."""

    name: str
    fasta: str | None
    files: Sequence[str]
    outgroups: Sequence[str]
    sheet: str | None
    tree: str | None
    build_tree: bool
    classifier: str | None
    group: str | None
    """Empty to leave a group."""
    replace: bool


def add_reference(store: Store, request: Request) -> None:
    name, location = request.name, store.location
    check_name("reference", name)
    if split_name(name, ENDINGS)[1] and Path(name).is_file():
        raise InputError(f"{name}: is a file; give the reference's NAME before its assemblies")
    if request.tree and request.build_tree:
        raise InputError("give --tree or --build-tree, not both")
    if request.group:
        check_name("group", request.group)
    objects: dict[str, bytes] = {}

    def keep(content: bytes) -> str:
        objects[digest := object_digest(content)] = content
        return digest

    contigs = _contigs(store.snapshot(), request)
    codes = Genome.from_contigs(contigs).codes
    facts: dict[str, Any] = {
        "reference": name,
        "fasta": keep(format_fasta(contigs)),
        "sketch": keep(sketch(codes).astype("<i8").tobytes()),
    }
    if request.classifier:
        content = read_classifier_bytes(request.classifier)
        clades = parse_classifier(content, request.classifier)
        if why := reference_mismatch(clades, codes):
            raise InputError(f"{request.classifier}: was built on another reference; {why}")
        for clade in clades:
            check_name(f"{request.classifier}: clade", clade.name)
        facts["classifier"] = keep(content)
    if request.group is not None:
        facts["reference_group"] = request.group or None
    given = read_isolates(request.files, request.outgroups, request.sheet)
    isolates = NewIsolates(store.snapshot(), name, given)
    tree = parse_tree(read_tree_text(request.tree), request.tree) if request.tree else None

    def build(snapshot: Snapshot) -> list[Change]:
        known = next(iter(snapshot.records(REFERENCE_GENOMES, reference=name)), None)
        record = (known or dict.fromkeys(REFERENCE_GENOMES.schema.names)) | facts
        relatives = relatives_of(snapshot, record)
        _refuse_conflicts(snapshot, request, known, record, relatives)
        if isolates.has_alignments:
            others = (load_contigs(location, other["fasta"]) for other in relatives.values())
            isolates.check_headers([header_of(its) for its in (contigs, *others)])
        if tree and request.tree:
            genomes = {*given, *_genomes(snapshot, [name, *relatives])}
            record["tree"] = keep(_fit_tree(tree, request.tree, genomes))
        elif request.build_tree:
            record["tree"] = None

        entries = isolates.entries(snapshot, relatives, request.replace)
        removed: list[Entry] = []
        if record["reference_group"] != (known or {}).get("reference_group"):
            check_joining(snapshot, name, relatives, replaced=given)
            if known:
                taken, removed = share_out(snapshot, name, relatives_of(snapshot, known))
                entries = [*taken, *entries]
        changes = isolate_changes(entries, removed)
        if record != known:
            rows = REFERENCE_GENOMES.from_records([record])
            changes.append(Change(REFERENCE_GENOMES, [{"reference": name}], rows))
        if known is None:
            rows = CONTIGS.from_records(
                {"reference": name, "contig": contig, "ordinal": ordinal, "length": len(letters)}
                for ordinal, (contig, letters) in enumerate(contigs, 1)
            )
            changes.append(Change(CONTIGS, rows=rows))
        return changes

    before = store.snapshot().records(REFERENCE_GENOMES, reference=name)
    build(store.snapshot())  # Any refusal comes now, before anything is written.
    location.create()
    for content in objects.values():
        location.put_object(content)
    isolates.copy_to(location)
    snapshot = commit(store, "add reference", build)
    record = reference_record(snapshot, name)
    if request.fasta:  # A pattern after --fasta would make its first match the reference.
        logger.info("The reference genome is %s.", file_name(request.fasta))
    _report(snapshot, record)
    if record["reference_group"] != next((r["reference_group"] for r in before), None):
        report_pileups_to_redo(snapshot, [name, *relatives_of(snapshot, record)])
    if request.fasta or request.group is not None:
        report_close_references(snapshot, record)


def _contigs(snapshot: Snapshot, request: Request) -> Contigs:
    if request.fasta:
        return read_reference(request.fasta)
    for known in snapshot.records(REFERENCE_GENOMES, reference=request.name):
        return load_contigs(snapshot.store.location, known["fasta"])
    others = first_few(snapshot.read(REFERENCE_GENOMES)["reference"].to_pylist()) or "none"
    raise InputError(
        f"reference {request.name!r} is new, so give its --fasta; the lake has {others}"
    )


def _genomes(snapshot: Snapshot, references: Collection[str]) -> set[str]:
    return {r["genome"] for name in references for r in snapshot.records(ISOLATES, reference=name)}


def _refuse_conflicts(
    snapshot: Snapshot,
    request: Request,
    known: Mapping[str, Any] | None,
    record: Mapping[str, Any],
    relatives: Mapping[str, Mapping[str, Any]],
) -> None:
    name = request.name
    if known and known["fasta"] != record["fasta"]:
        raise InputError(
            f"{request.fasta}: differs from the sequence of reference {name!r}, which stored "
            "positions refer to; add it under another name"
        )
    if twins := [other for other, its in relatives.items() if its["fasta"] == record["fasta"]]:
        raise InputError(f"reference {twins[0]!r} has the same sequence, so the two cannot compete")
    builds = request.files or request.outgroups or request.sheet or request.tree
    if record["classifier"] and (builds or _genomes(snapshot, [name])):
        raise InputError(
            f"reference {name!r} can have a --classifier, or isolates and a tree, but not both; "
            "add the other under another name"
        )
    has_database = known and (known["classifier"] or snapshot.records(CLADES, reference=name))
    changes_database = known and known["classifier"] != record["classifier"]
    if has_database and changes_database and not request.replace:
        raise InputError(
            f"{request.classifier}: reference {name!r} has another database, in which the same "
            "names may be other clades; add it under another name, or give --replace"
        )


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


def _report(snapshot: Snapshot, record: Mapping[str, Any]) -> None:
    name, relatives = record["reference"], relatives_of(snapshot, record)
    genomes = _genomes(snapshot, [name, *relatives])
    held = f"{len(genomes)} isolate(s)" if genomes else "no isolates, so it gives pileups only"
    if record["classifier"]:
        held = "an imported database"
    elif relatives and genomes:
        held += f" to share with {first_few(list(relatives))}"
    logger.info("Reference %r has %s.", name, held)
    if record["tree"]:
        text = snapshot.store.location.get_object(record["tree"]).decode()
        tips = set(parse_tree(text, name).tip_names)
        if spare := sorted(tips - genomes):
            logger.warning("Tips without an isolate are pruned: %s.", first_few(spare))
        own = snapshot.records(ISOLATES, reference=name)
        if unplaced := [r["genome"] for r in own if r["genome"] not in tips and not r["outgroup"]]:
            logger.warning(
                "Isolates that are not in the given tree are left out: %s. "
                "Give a new --tree, or --build-tree.",
                first_few(unplaced),
            )
