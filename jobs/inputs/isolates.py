"""The isolates of one `add reference`: checking them, and the rows and copies that record them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from lake.errors import InputError
from lake.formats import alignments
from lake.formats.fasta import format_fasta, read_fasta
from lake.formats.isolate_sheets import GivenIsolate
from lake.jobs.inputs.names import check_name
from lake.jobs.inputs.read_files import describe_runs, load_header
from lake.store.commits import Change
from lake.store.location import Location, object_digest
from lake.store.schemas import ISOLATE_FILES, ISOLATES
from lake.store.snapshots import Snapshot
from lake.store.tables import Record

Entry = tuple[Record, list[Record]]
"""An isolate's row, and those of its read files."""


class NewIsolates:
    def __init__(
        self, snapshot: Snapshot, reference: str, given: Mapping[str, GivenIsolate]
    ) -> None:
        self.given = given
        self._reference, self._location = reference, snapshot.store.location
        self._headers: dict[str, bytes] = {}
        self._entries: dict[str, Entry] = {}
        stored = stored_entries(snapshot, reference)
        for genome, isolate in given.items():
            check_name(f"{isolate.origin}: genome", genome)
            key = {"reference": reference, "genome": genome}
            # An assembly is read once to be checked and, if new, once to be copied, so that a
            # refusal leaves nothing behind and only one assembly is ever in memory.
            digest = isolate.assembly and object_digest(_canonical(isolate.assembly))
            _, known = stored.get(genome, ({}, []))
            files = describe_runs(key, isolate.runs, known, self._headers)
            self._entries[genome] = key | {"assembly": digest, "outgroup": isolate.outgroup}, files

    def check_headers(self, references: Collection[alignments.Header]) -> None:
        """Each BAM must be aligned to one of the `references`, of which the first is named."""
        for _, files in self._entries.values():
            for file in (file for file in files if file["header"]):
                header = load_header(self._location, file["header"], self._headers)
                if all(faults := [alignments.mismatch(header, other) for other in references]):
                    raise InputError(f"{file['uri']}: aligned to another reference; {faults[0]}")

    @property
    def has_alignments(self) -> bool:
        return any(file["header"] for _, files in self._entries.values() for file in files)

    def entries(self, snapshot: Snapshot, group: Collection[str], replace: bool) -> list[Entry]:
        """What to store. In `group`, the reference's other members, a name is the same isolate."""
        stored = stored_entries(snapshot, self._reference)
        for genome, entry in self._entries.items():
            if not replace and genome in stored and not _extends(entry, stored[genome]):
                raise InputError(
                    f"{self.given[genome].origin}: reference {self._reference!r} has another "
                    f"isolate named {genome!r}; rename this one, or give --replace"
                )
        entries = {key: e for key, e in self._entries.items() if e != stored.get(key)}
        changed = list(entries.values())
        for member in group:
            for genome, theirs in stored_entries(snapshot, member).items():
                ours = self._entries.get(genome) or stored.get(genome)
                if ours is None or _sources(ours) == _sources(theirs):
                    continue
                if not replace or genome not in self._entries:
                    raise InputError(
                        f"reference {member!r}, of the same group, has another isolate named "
                        f"{genome!r}; rename this one, or give its file with --replace"
                    )
                row, files = moved(ours, member)
                changed.append((row | {"outgroup": theirs[0]["outgroup"]}, files))
        return changed

    def copy_to(self, location: Location) -> None:
        for content in self._headers.values():
            location.put_object(content)
        for genome, (row, _) in self._entries.items():
            uri, digest = self.given[genome].assembly, row["assembly"]
            if (
                uri
                and not location.has_object(digest)
                and location.put_object(_canonical(uri)) != digest
            ):
                raise InputError(f"{uri}: changed while it was being added")


def isolate_changes(added: Sequence[Entry], removed: Sequence[Entry]) -> list[Change]:
    """Of two entries with one key, the later is stored."""
    latest = {(row["reference"], row["genome"]): (row, files) for row, files in added}.values()
    keys = [ISOLATES.key_of(row) for row, _ in (*latest, *removed)]
    files = ISOLATE_FILES.from_records(file for _, files in latest for file in files)
    rows = ISOLATES.from_records(row for row, _ in latest)
    return [Change(ISOLATES, keys, rows), Change(ISOLATE_FILES, keys, files)] if keys else []


def moved(entry: Entry, reference: str) -> Entry:
    row, files = entry
    return row | {"reference": reference}, [file | {"reference": reference} for file in files]


def stored_entries(snapshot: Snapshot, reference: str) -> dict[str, Entry]:
    files = defaultdict(list)
    for record in snapshot.records(ISOLATE_FILES, reference=reference):
        files[record["genome"]].append(record)
    rows = snapshot.records(ISOLATES, reference=reference)
    return {row["genome"]: (row, files[row["genome"]]) for row in rows}


def _sources(entry: Entry) -> set[str]:
    row, files = entry
    return {file["uri"] for file in files} or {row["assembly"]}


def _extends(new: Entry, old: Entry) -> bool:
    """An isolate may gain runs. Anything else under its name is more likely another isolate."""
    return _sources(new) >= _sources(old)


def _canonical(uri: str) -> bytes:
    """An assembly's sequence alone, so that renamed contigs or rewrapped lines change nothing."""
    return format_fasta((str(n), letters) for n, (_, letters) in enumerate(read_fasta(uri), 1))
