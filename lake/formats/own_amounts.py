"""Making each value of a profile an amount of that taxon alone, or refusing it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from lake.errors import InputError
from lake.formats.profile_matrices import joined
from lake.formats.profiles import Part
from lake.kernels.nested_ranks import containment, has_unplaced_ranks, nesting, remainders
from lake.kernels.table_checks import transformation
from lake.kernels.taxon_names import PROKARYOTE, parse_taxon

_ABOVE_GENUS = ("domain", "phylum", "class", "order", "family")


def own_amounts(parts: Iterable[Part], nested: bool | None) -> Iterator[Part]:
    """Unless `nested` says whether a file is nested, the first samples that show it do."""
    for uri, its in itertools.groupby(parts, lambda part: part.uri):
        verdict = nested
        for part in its:
            profiles = joined([part.profiles])
            if done := transformation(profiles.values):
                raise InputError(f"{uri}: its values are {done}; give the counts or shares")
            if nested is False or (part.profiles.exclusive and not nested):
                yield part._replace(profiles=profiles)
                continue
            taxa = list(map(parse_taxon, profiles.names))
            paths = [taxon.path for taxon in taxa]
            if not any(";" in name or "|" in name for name in profiles.names):
                own = [
                    n
                    for n, taxon in enumerate(taxa)
                    if taxon.kind == PROKARYOTE and taxon.rank != "unranked"
                ]
                low = np.array([taxa[n].rank not in _ABOVE_GENUS for n in own], bool)
                if has_unplaced_ranks(profiles.values[:, own], low):
                    raise InputError(
                        f"{uri}: has several ranks, and no lineages to show which taxa include "
                        "which. Keep one rank or add lineages; or if none does, give --no-nested"
                    )
            if verdict is None:
                found = "yes" if part.method == "metaphlan" else nesting(profiles.values, paths)
                if found == "maybe":
                    raise InputError(
                        f"{uri}: does a taxon's value include those of the taxa within it? Give "
                        "--nested or --no-nested"
                    )
                verdict = None if found == "unseen" else found == "yes"
            values = remainders(profiles.values, containment(paths)) if verdict else profiles.values
            if values is None:
                raise InputError(
                    f"{uri}: its ranks seem nested, but a taxon has less than those within it. If "
                    "each value is that taxon's alone, give --no-nested"
                )
            yield part._replace(profiles=profiles._replace(values=values))
