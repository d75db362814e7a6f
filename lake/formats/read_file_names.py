"""Samples and their runs, from the names of read files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from lake.errors import InputError
from lake.formats import addresses, alignments, fastq
from lake.formats.sample_sheets import Run, Sample

# The mate's number, then what Illumina, Trimmomatic, Trim Galore and their like put after it.
_MATE_SUFFIX = re.compile(
    r"(?P<name>.+?)(?:[._-]R|[._]read|[._])(?P<mate>[12])(?:_(?P<chunk>\d{3}))?"
    r"(?:P|(?P<single>U|[._-]unpaired)|[._-](?:val_[12]|paired|trim(?:med)?|clean|filtered))*",
    re.I,
)


def holds_reads(uri: str) -> bool:
    return bool(addresses.split_name(uri, fastq.ENDINGS + alignments.ENDINGS)[1])


def from_file_names(uris: Sequence[str]) -> list[Sample]:
    samples = []
    runs: dict[str, dict[str, Run]] = defaultdict(lambda: defaultdict(dict))
    for uri in uris:
        name, ending = addresses.split_name(uri, fastq.ENDINGS + alignments.ENDINGS)
        if ending in alignments.ENDINGS:
            samples.append(Sample(name, uri, [{"bam": uri}]))
            continue
        # A file without a mate suffix, beside a pair, holds the sample's unpaired reads.
        role, part = "fastq_1", "unpaired"
        if suffixed := _MATE_SUFFIX.fullmatch(name):
            name, role, part = (
                suffixed["name"],
                f"fastq_{suffixed['mate']}",
                suffixed["chunk"] or "",
            )
            if suffixed["single"]:
                role, part = "fastq_1", f"unpaired {role} {part}"
        if role in (run := runs[name][part]):
            raise InputError(
                f"{uri}: sample {name!r} is repeated; it also comes from {run[role]}. "
                "Use a sheet to merge runs"
            )
        run[role] = uri
    for name, parts in runs.items():
        twin = re.sub(r"(?<=[._-]R)1(?=[._-])", "2", name)
        if twin != name and "unpaired" in parts and twin in runs:
            raise InputError(
                f"{parts['unpaired']['fastq_1']}: {twin!r} could be its mate or another sample. "
                "Use a sheet to say which"
            )
        for run in parts.values():
            if "fastq_1" not in run:
                raise InputError(
                    f"{run['fastq_2']}: is named as a second mate, and no first mate was given. "
                    "Use a sheet to name samples freely"
                )
        ordered = [parts[part] for part in sorted(parts)]
        samples.append(Sample(name, ordered[0]["fastq_1"], ordered))
    return samples
