"""Libraries of HMMER profiles, such as Pfam-A, in blocks of HMMER's binary format."""

from __future__ import annotations

import io
import itertools
from collections.abc import Iterator
from typing import Any, BinaryIO, cast

from pyhmmer import plan7

from lake.errors import InputError
from lake.formats import addresses, sources
from lake.formats.domain_hits import domain_name

MAX_PROFILES, _PROFILES_PER_BLOCK = 10**6, 500


def library_name(uri: str) -> str:
    return addresses.split_name(uri, (".hmm", ".h3m", ".lib"))[0]


def profile_name(profile: plan7.HMM[Any]) -> str:
    return domain_name(profile.accession) if profile.accession else profile.name


def library_blocks(uri: str) -> Iterator[tuple[int, bytes]]:
    """The number of profiles in each block, and the block."""
    seen: set[str] = set()
    with sources.blaming(uri), sources.open_decompressed(uri) as stream:
        try:
            file = plan7.HMMFile(cast(BinaryIO, stream))
        except (ValueError, EOFError) as error:
            raise InputError(f"{uri}: is not a library of HMMER 3 profiles") from error
        with file:
            while profiles := list(itertools.islice(file, _PROFILES_PER_BLOCK)):
                block = io.BytesIO()
                for profile in profiles:
                    _check(uri, profile, seen)
                    profile.write(block, binary=True)
                yield len(profiles), block.getvalue()


def load_profiles(block: bytes) -> list[plan7.HMM[Any]]:
    return list(plan7.HMMFile(io.BytesIO(block)))


def _check(uri: str, profile: plan7.HMM[Any], seen: set[str]) -> None:
    if not profile.alphabet.is_amino():
        raise InputError(f"{uri}: {profile.name!r} is no profile of proteins")
    if not profile.cutoffs.gathering_available():
        raise InputError(
            f"{uri}: {profile.name!r} has no gathering threshold; give each profile a GA line"
        )
    if (name := profile_name(profile)) in seen:
        raise InputError(f"{uri}: has {name!r} twice, which would count its domains twice")
    seen.add(name)
    if len(seen) > MAX_PROFILES:
        raise InputError(f"{uri}: has more than the limit of {MAX_PROFILES:,} profiles")
