"""Finding the column of a set of centroids that a profile's taxon counts towards."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lake.kernels.taxon_names import genus_of, parse_taxon

# GTDB, SILVA and EzBioCloud mark the parts of a split taxon with a letter or a number.
_PART = re.compile(r" ([A-Z]|g?\d+)\b(?![.-])")
_RANK_PREFIX = re.compile(r"^[dkpcofgs]_+")
_DEFINING = 0.1
"""A species with this share of a centroid helps to make that type."""
_MOST_FORMS = 50


class Synonym(NamedTuple):
    name: str
    synonym: str
    """What `name` may be counted as. A genus stands for its species too, but not with `sp.`"""
    always: bool
    """Even if the centroids have `name` itself."""


class Match(NamedTuple):
    label: str
    """The centroids' column or, without one, the name under which the taxon is summed."""
    rule: str
    """`same`, `synonym` or `genus`; or else `none`."""
    unresolved: bool = False
    """It is a genus whose species tell types apart."""


def name_key(name: str) -> str:
    """
    >>> name_key("g_Escherichia.Shigella"), name_key("Escherichia-Shigella")
    ('escherichia shigella', 'escherichia shigella')
    """
    return " ".join(re.findall(r"[^\W_]+", _RANK_PREFIX.sub("", name).lower()))


def column_name(rank: str, name: str) -> str:
    """A taxon as VALENCIA would head its column.

    >>> column_name("species", "Prevotella bivia"), column_name("genus", "Prevotella 6")
    ('Prevotella_bivia', 'g_Prevotella_6')
    """
    return ("" if rank in ("species", "unranked") else f"{rank[0]}_") + name.replace(" ", "_")


class Matcher:
    def __init__(self, columns: Mapping[str, float], synonyms: Iterable[Synonym]) -> None:
        """`columns` has each one's largest share of a centroid, which settles any doubt."""
        self._weights = columns
        self._synonyms = {name_key(its.name): its for its in synonyms}
        self._own: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self._split: dict[str, float] = {}
        """The genera that have columns for species, and the largest of those."""
        for column in sorted(columns, key=columns.__getitem__):
            taxon = parse_taxon(column)
            self._own[name_key(taxon.name)] = self._own[name_key(column)] = column
            # Several genera have one synonym, and are not each other for that.
            is_species = taxon.rank == "species"
            for form in self._forms(taxon.name) if is_species else [_PART.sub("", taxon.name)]:
                self._aliases[name_key(form)] = column
            if is_species:
                self._split[name_key(genus_of(taxon.name))] = columns[column]

    def match(self, rank: str, name: str) -> Match:
        """
        >>> matcher = Matcher({"Lactobacillus_iners": 0.9, "g_Dialister": 0.1}, [])
        >>> matcher.match("species", "Dialister invisus")[:2]
        ('g_Dialister', 'genus')
        >>> matcher.match("species", "Lactobacillus casei")[:2]
        ('Lactobacillus_casei', 'none')
        """
        own = column_name(rank, name)
        if rank != "genus" and own in self._weights and name_key(name) not in self._synonyms:
            return Match(own, "same")
        genus = genus_of(name) if rank == "species" else name
        # An amplicon may fit several species, as "Lactobacillus gasseri/johnsonii" does.
        epithets = name.removeprefix(genus).strip().split("/")
        found = filter(None, (self._find(f"{genus} {its}".strip()) for its in epithets))
        best = self._find(name) or max(
            found, key=lambda its: self._weights[its.label], default=None
        )
        if not best and rank == "genus" and (bare := self._synonyms.get(f"{name_key(name)} sp")):
            best = (its := self._find(bare.synonym)) and its._replace(rule="synonym")
        genera = [name_key(form) for form in self._forms(genus)]
        split = next((self._split[key] for key in genera if key in self._split), None)
        if rank == "species" and not best and split is None:
            # As in the paper, species are summed to their genus unless the centroids have some.
            best = self._find(genus)
            if best:
                return best._replace(rule="genus")
            rank, name = ("genus", genus) if genus != name else (rank, name)
        best = best or Match(column_name(rank, name), "none")
        if rank == "genus" and parse_taxon(best.label).rank == "genus":
            return best._replace(unresolved=(split or 0) >= _DEFINING)
        return best

    def _find(self, name: str) -> Match | None:
        forms = self._forms(name)
        for known in (self._own, self._aliases):
            for form in forms:
                forced = self._synonyms.get(name_key(form))
                if forced and forced.always and name_key(forced.synonym) in known:
                    return Match(known[name_key(forced.synonym)], "synonym")
                if column := known.get(name_key(form)):
                    return Match(
                        column, "same" if form == name and known is self._own else "synonym"
                    )
        if abbreviated := re.fullmatch(r"([A-Z]) (\w+)", name):
            pattern = re.compile(rf"{abbreviated[1].lower()}\w+ {abbreviated[2]}")
            if len(keys := list(filter(pattern.fullmatch, self._aliases))) == 1:
                return Match(self._aliases[keys[0]], "synonym")
        return None

    def _forms(self, name: str) -> list[str]:
        """The name, and then whatever it may be counted as, nearest first."""
        forms = [name]
        for form in forms:
            genus = genus_of(form)
            others = [_PART.sub("", form)]
            if direct := self._synonyms.get(name_key(form)):
                others.append(_RANK_PREFIX.sub("", direct.synonym).replace("_", " "))
            if genus != form and (of_genus := self._synonyms.get(name_key(genus))):
                target = parse_taxon(of_genus.synonym)
                others.append(target.name + form.removeprefix(genus) * (target.rank != "species"))
            new = [other for other in dict.fromkeys(others) if other not in forms]
            forms += new[: _MOST_FORMS - len(forms)]
        return forms
