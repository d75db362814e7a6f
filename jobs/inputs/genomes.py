"""`add genomes`: their domains or sequences, their lengths and taxa, and libraries of profiles."""

from __future__ import annotations

import logging
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lake.errors import InputError, first_few
from lake.formats.genome_files import Counted, Sequences, read_genome_file
from lake.formats.genome_sheets import Described
from lake.jobs.domain_sets import count_rows, summaries
from lake.jobs.inputs.dependents import everything_of
from lake.jobs.inputs.groups import own_isolates
from lake.jobs.inputs.names import check_name, known_reference
from lake.jobs.stages.domain_fits import FIT
from lake.jobs.stages.domain_search import DOMAIN, SEARCH
from lake.jobs.stages.proteins import GENE
from lake.store.commits import Change, commit, joined, update
from lake.store.domain_schemas import GENOMES, GIVEN_COUNTS, GIVEN_SETS, LIBRARY_BLOCKS
from lake.store.location import object_digest
from lake.store.snapshots import Derived, Snapshot, Store
from lake.store.tables import Record

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    uris: Sequence[str]
    hmms: str | None
    reference: str | None
    library: str | None
    analysis: str
    replace: bool


def add_genomes(store: Store, request: Request) -> None:
    if not (request.uris or request.hmms or request.reference):
        raise InputError("give files, a sheet, --reference or --hmms")
    if request.library is not None:
        check_name("library", request.library)
    # Nothing is written to the lake until every file has been read to its end.
    with tempfile.TemporaryDirectory(prefix="strainlake-") as spool:
        given = _Given(request, Path(spool), before := store.snapshot())
        changes = Derived(given.changes)
        changes(before)
        store.location.create()
        for path in Path(spool).iterdir():
            store.location.put_object(path.read_bytes())
    given.report(before, commit(store, "add genomes", changes))


class _Given:
    def __init__(self, request: Request, spool: Path, snapshot: Snapshot) -> None:
        self._request, self._spool = request, spool
        self._genomes: dict[str, Record] = defaultdict(dict)
        self._sets: dict[tuple[str, str], Record] = {}
        self._counts: dict[str, list[pa.Table]] = defaultdict(list)
        self._sources: dict[tuple[str, str], str] = {}
        self._blocks: list[Record] = []
        if request.reference is not None:
            reference = known_reference(snapshot, request.reference)
            isolates = own_isolates(snapshot, reference)
            if not (assemblies := {name: its for name, its in isolates.items() if its}):
                raise InputError(f"reference {reference!r} has no isolate with an assembly")
            for genome, digest in assemblies.items():
                self._claim(genome, "assembly", f"reference {reference!r}")["assembly"] = digest
        for uri in dict.fromkeys(request.uris):
            for found in read_genome_file(uri, request.analysis):
                self._take(found)
        if request.hmms:
            from lake.formats.profile_libraries import library_blocks, library_name

            check_name("library", library := request.library or library_name(request.hmms))
            self._blocks = [
                {"library": library, "block": n, "n_profiles": size, "profiles": self._keep(block)}
                for n, (size, block) in enumerate(library_blocks(request.hmms), 1)
            ]

    def _keep(self, content: bytes) -> str:
        (self._spool / (digest := object_digest(content))).write_bytes(content)
        return digest

    def _claim(self, genome: str, what: str, source: str) -> Record:
        check_name(f"{source}: genome", genome)
        if earlier := self._sources.get((genome, what)):
            raise InputError(
                f"{source}: genome {genome!r} is repeated; {earlier} has its {what} too"
            )
        self._sources[genome, what] = source
        return self._genomes[genome]

    def _take(self, found: Counted | Sequences | Described) -> None:
        if isinstance(found, Sequences):
            self._claim(found.genome, found.kind, found.uri)[found.kind] = self._keep(found.content)
        elif isinstance(found, Described):
            check_name(f"{found.uri}: genome", found.genome)
            record = self._genomes[found.genome]
            record["labels"] = record.get("labels", {}) | found.labels
            if found.length:
                record["length"] = found.length
        else:
            named = None if self._request.hmms else self._request.library
            if not (library := named or found.library):
                raise InputError(f"{found.uri}: its domains are not Pfam's; name their --library")
            rows = summaries(found.table, found.origin)
            for genome, row in zip(found.table.genomes, rows, strict=True):
                self._claim(genome, f"{library} domains", found.uri)
                self._sets[genome, library] = {"genome": genome, "library": library} | row
            self._counts[library].append(count_rows(found.table))

    def changes(self, snapshot: Snapshot) -> list[Change]:
        sets = {
            (r["genome"], r["library"]): r["digest"]
            for r in snapshot.read(GIVEN_SETS).select(["genome", "library", "digest"]).to_pylist()
        }
        new = [key for key, row in self._sets.items() if sets.get(key) != row["digest"]]
        altered = [
            {"genome": genome, "library": its} for genome, its in new if (genome, its) in sets
        ]
        self._allow("other domains", [key["genome"] for key in altered])
        blocks = snapshot.records(LIBRARY_BLOCKS)
        searched = {record["library"] for record in (*blocks, *self._blocks)}
        if both := searched.intersection(library for _, library in (*sets, *self._sets)):
            raise InputError(
                f"library {min(both)!r} would have both given and searched domains, which may come "
                "from different releases; give this one another --library name"
            )
        library_changes = update(LIBRARY_BLOCKS, ["library"], blocks, self._blocks)
        replaced = [key for its in library_changes for key in its.remove]
        self._allow("other profiles", [key["library"] for key in replaced])
        # What was found with other profiles must never stand beside what is found with these.
        outdated = everything_of(snapshot, replaced, (*SEARCH.tables, *DOMAIN.tables, *FIT.tables))
        changes = [*library_changes, *outdated, *self._genome_changes(snapshot)]
        if new:
            summed = GIVEN_SETS.from_records(self._sets[key] for key in new)
            changes.append(Change(GIVEN_SETS, altered, summed))
            changes.append(Change(GIVEN_COUNTS, altered, self._counts_of(new)))
        return joined(changes)

    def _counts_of(self, sets: Sequence[tuple[str, str]]) -> pa.Table:
        """The rows of these (genome, library) pairs."""
        parts = []
        for library, tables in self._counts.items():
            genomes = pa.array([genome for genome, its in sets if its == library], pa.string())
            rows = pa.concat_tables(tables, promote_options="permissive")
            rows = rows.filter(pc.field("genome").isin(genomes))
            parts.append(GIVEN_COUNTS.conform(rows, {"library": library}))
        return pa.concat_tables(parts)

    def _genome_changes(self, snapshot: Snapshot) -> list[Change]:
        stored = {record["genome"]: record for record in snapshot.records(GENOMES)}
        last, rows, others = max((r["ordinal"] for r in stored.values()), default=0), [], []
        blank = dict.fromkeys(GENOMES.schema.names) | {"labels": [], "ordinal": 0}
        for genome, given in self._genomes.items():
            old = stored.get(genome, blank)
            labels = sorted((dict(old["labels"]) | given.get("labels", {})).items())
            rows.append(row := old | given | {"genome": genome, "labels": labels})
            if changed := [kind for kind in ("assembly", "proteins") if row[kind] != old[kind]]:
                others += [genome] * any(old[kind] for kind in changed)
                row["ordinal"] = (last := last + 1)
                # Proteins of an earlier assembly would hide the new one.
                if old["assembly"] and "proteins" not in given:
                    row["proteins"] = None
        self._allow("another sequence", others)
        keys = [{"genome": genome} for genome in others]
        outdated = everything_of(snapshot, keys, (*GENE.tables, *DOMAIN.tables, *FIT.tables))
        return [*update(GENOMES, GENOMES.key, stored.values(), rows), *outdated]

    def _allow(self, what: str, names: Sequence[str]) -> None:
        if names and not self._request.replace:
            raise InputError(f"the lake has {what} for {first_few(names)}; --replace takes these")

    def report(self, before: Snapshot, after: Snapshot) -> None:
        records = after.records(GENOMES)
        if self._genomes:
            logger.info(
                "Recorded %s. The lake has %d genome(s).",
                first_few(list(self._genomes)),
                len(records),
            )
        for library in self._counts:
            earlier = before.read(GIVEN_SETS, library=library)["genome"].to_pylist()
            if others := len(set(earlier) - self._genomes.keys()):
                logger.warning(
                    "These join %d genome(s) of library %r. Counts from another release or a "
                    "subset of it need their own --library.",
                    *(others, library),
                )
            else:
                logger.info("Their counts are of library %r.", library)
        if self._blocks:
            profiles = sum(block["n_profiles"] for block in self._blocks)
            logger.info("Library %r has %s profiles.", self._blocks[0]["library"], f"{profiles:,}")
        elif any(r["ordinal"] for r in records) and not len(after.read(LIBRARY_BLOCKS)):
            logger.warning("To find their domains, give a library such as Pfam-A.hmm with --hmms.")
        having = {
            *after.read(GIVEN_SETS)["genome"].to_pylist(),
            *(r["genome"] for r in records if r["ordinal"]),
        }
        if bare := [genome for genome in self._genomes if genome not in having]:
            logger.warning("The lake has no domains or sequence for %s yet.", first_few(bare))
        if empty := [genome for (genome, _), row in self._sets.items() if not row["n_domains"]]:
            logger.warning("No domain is listed for %s.", first_few(empty))
        counted = {genome for genome, _ in self._sets}
        lacking = [
            r["genome"]
            for r in records
            if r["genome"] in counted and not (r["length"] or r["assembly"])
        ]
        if lacking:
            logger.info(
                "Distances need a genome_length for %s, which a sheet can add.", first_few(lacking)
            )
