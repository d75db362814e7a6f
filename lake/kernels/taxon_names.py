"""Reading a taxon's name or lineage, as SILVA, GTDB, NCBI, Greengenes and others spell it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

RANKS = ("domain", "phylum", "class", "order", "family", "genus", "species", "strain")
PROKARYOTE, HOST, OTHER, UNCLASSIFIED = "prokaryote", "host", "other", "unclassified"

_RANK_OF = dict(zip("dpcofgst", RANKS, strict=True)) | {"k": "domain", "sk": "domain"}
# R turns each separator of a heading into a point.
_SEPARATOR = re.compile(r"\s*[;|]\s*|\.+(?=(?:[a-z]|D_\d+)__)")
_PREFIX = re.compile(
    r"D_(?P<level>\d+)__|(?P<letter>(?i:sk|[dkpcofgst])(?=__)|[dkpcofgs](?=_| [A-Z])"
    r"|[DKPCOFGS](?=_[A-Z]))(_+| )"
)
_DRESSING = re.compile(r"\(\d+(\.\d+)?\)$|[\[\]'\"]")  # mothur adds a confidence.
_QUALIFIER = re.compile(r"^((candidatus|ca\.?|uncultured) )+", re.I)
_REST_OF = re.compile(r"^(?i:unclassified|unknown) (?=[A-Z])| unclassified$")
_PLACEHOLDER = re.compile(
    r"(n/?a|nan|none|others?|root|cellular organisms|no blast hit|ambiguous taxa|sp?\.?|\W*"
    r"|bacterium|organism|archaeon|(.* )?(metagenome|unclassified|incertae sedis)"
    r"|(unclassified|unassigned|unknown|unidentified|uncultured|unmapped)( .*)?)",
    re.I,
)
_EPITHET = r"[a-z][a-z/-]{2,}|sp\d+"
_GENUS = r"[A-Z][\w.-]*?(?: (?:[A-Z]|g?\d+)){0,2}"
_SPECIES = re.compile(rf"(?P<genus>{_GENUS})\.? (?P<epithet>(?:{_EPITHET})(?: [A-Z])?)( |$)")
_NO_EPITHETS = re.compile(
    r"(spp|bacterium|archaeon|group|cluster|clade|complex|sensu|gut|oral|genomosp|species)\b"
)
_SOURCE = re.compile(r"[a-z]+ [a-z]{3,}|(human|swine|mouse|rumen|marine|soil)\b")
"""Where a sequence came from, in place of an epithet."""
_TITLE_CASE = re.compile(r"(?!Escherichia|Burkholderia|Hafnia)[A-Z][a-z]+ [A-Z][a-z]{3,}")
_VAGINOSIS_BACTERIUM = re.compile(r"BVAB[ -]?(\d|TM7)(/BVAB\d)?", re.I)
_ENDINGS = {"aceae": "family", "ales": "order"}
_ENDINGS |= dict.fromkeys(("ota", "etes", "cutes", "bacteria"), "phylum")
_PROKARYOTES = {"bacteria", "archaea"}
_HOSTS = {"homo", "human", "host", "mus", "chordata", "mammalia", "metazoa"}
_HOSTS |= {"animalia", "vertebrata", "primates", "hominidae", "pan", "macaca", "papio", "rattus"}
_HOSTS |= {"bos", "ovis", "sus", "equus", "canis", "felis", "gallus", "danio", "drosophila"}
_OTHERS = frozenset(
    {"eukaryota", "eukarya", "fungi", "viridiplantae", "viroids", "other entries"}
    | {"other sequences", "synthetic", "chloroplast", "mitochondria"}
    # A table without lineages can tell these only by their names.
    | {"candida", "nakaseomyces", "saccharomyces", "malassezia", "aspergillus", "penicillium"}
    | {"pichia", "cryptococcus", "clavispora", "debaryomyces", "cladosporium", "fusarium"}
    | {"trichomonas", "blastocystis", "entamoeba", "giardia", "toxoplasma", "plasmodium"}
)
_VIRUS = re.compile(r"virus(es)?\b|\b(bacterio)?phage\b|vir(idae|ales|icetes|ia)\b")
_LATIN = re.compile(
    r"[A-Z][a-z]{2,}(us|um|ia|[lmnrt]a|[ae]s|er|is|ae|[ib]o|[aei]x|[dgs]a|ium)\b([ .-].*)?"
    r"|[A-Z] [a-z]{3,}"
)


class Taxon(NamedTuple):
    rank: str
    """The lowest that is named, down to species; `unranked` if nothing shows it."""
    name: str
    kind: str
    path: tuple[str, ...] = ()
    """The lineage as it was given, strains included. It shows which taxa contain which."""


@lru_cache(maxsize=1 << 17)
def parse_taxon(text: str) -> Taxon:
    """
    >>> parse_taxon("k__Bacteria; f__Lactobacillaceae; g__Lactobacillus; s__iners")[:3]
    ('species', 'Lactobacillus iners', 'prokaryote')
    >>> parse_taxon("Bacteria;Bacillota;Clostridia;Lachnospirales;Lachnospiraceae;uncultured")[:2]
    ('family', 'Lachnospiraceae')
    >>> parse_taxon("g_Prevotella_6")[:2], parse_taxon("Homo_sapiens").kind
    (('genus', 'Prevotella 6'), 'host')
    """
    parts = [_ranked(part) for part in _SEPARATOR.split(text.strip())]
    while parts and parts[0][1].lower() in ("root", "cellular organisms"):
        parts.pop(0)
    if _goes_by_place(parts):
        parts = [(rank, name) for rank, (_, name) in zip(RANKS, parts, strict=False)]
    path = tuple(name for _, name in parts if name)
    rank, name, genus = "unranked", "", ""
    for its_rank, given in parts:
        words = _QUALIFIER.sub("", given)
        words = _REST_OF.sub("", words) if len(parts) == 1 else words
        if its_rank == "strain" or _PLACEHOLDER.fullmatch(words):
            continue
        if found := _lowest(its_rank, words, genus, alone=len(parts) == 1):
            rank, name = found
            genus = name if rank == "genus" else genus
    if len(path) == 1 and rank == "species":
        path = (genus_of(name), *path)
    # A species that was passed over says nothing of the kind.
    trusted = [given for its, given in parts if given and (its != "species" or rank == "species")]
    return (
        Taxon(rank, name, _kind(trusted or path), path)
        if name
        else Taxon(rank, UNCLASSIFIED, UNCLASSIFIED, path)
    )


def genus_of(species: str) -> str:
    """
    >>> genus_of("Blautia A luti"), genus_of("BVAB1")
    ('Blautia A', 'BVAB1')
    """
    found = _SPECIES.match(species)
    return found["genus"] if found else species


def taxon_likeness(text: str) -> float:
    """From 1, for a name with a rank or a lineage, to 0 for one with no Latin ending either.

    >>> [taxon_likeness(t) for t in ("g_UCG.002", "Prevotella_bivia", "Vagina_1", "participant")]
    [1.0, 0.8, 0.4, 0.0]
    """
    taxon = parse_taxon(text)
    if (_PREFIX.match(text) and re.search("__|[A-Za-z]{3}", text)) or _SEPARATOR.search(text):
        return 1.0
    if taxon.kind != PROKARYOTE or _VAGINOSIS_BACTERIUM.match(taxon.name):
        return 0.8 * any(map(str.isalpha, text))
    if not _LATIN.fullmatch(taxon.name):
        return 0.0
    return 0.8 if taxon.rank == "species" and len(genus_of(taxon.name)) > 1 else 0.4


def _ranked(part: str) -> tuple[str, str]:
    rank, prefix = "", _PREFIX.match(part)
    if prefix:
        level = prefix["level"]
        rank = RANKS[min(int(level), 7)] if level else _RANK_OF[prefix["letter"].lower()]
    name = _DRESSING.sub("", part[prefix.end() if prefix else 0 :].strip())
    return rank, " ".join(re.sub(r"_|\.(?=[a-z]{3})", " ", name).split())


def _goes_by_place(parts: list[tuple[str, str]]) -> bool:
    """Whether a lineage has one bare name for each rank. NCBI's have others among them."""
    if not 1 < len(parts) < len(RANKS) or any(rank for rank, _ in parts):
        return False
    below_family = (name for _, name in parts[RANKS.index("genus") :])
    is_domain = parts[0][1].lower() in _PROKARYOTES | _OTHERS
    return is_domain and not any(name.endswith("aceae") for name in below_family)


def _lowest(rank: str, words: str, genus: str, alone: bool) -> tuple[str, str] | None:
    """One part of a lineage as a rank and a name, unless it says no more than those before it."""
    if special := _VAGINOSIS_BACTERIUM.search(words):
        return "species", re.sub(r"[ -](?=\d)", "", special[0].upper())
    if words.isupper() and re.fullmatch(r"[A-Z]{5,}( .*)?", words):
        words = words.capitalize()
    if (
        rank in ("", "species")
        and genus
        and words[0].islower()
        and words.split()[0] != genus.lower()
    ):
        if _SOURCE.match(words):
            return None
        words = f"{genus} {words}"
    elif rank in ("", "species") and _TITLE_CASE.fullmatch(words):
        words = words.capitalize()
    words = words[0].upper() + words[1:]
    species = _SPECIES.match(words)
    if rank in ("", "genus", "species") and species and not _NO_EPITHETS.match(species["epithet"]):
        # SILVA's last field is the submitter's label, which may be the host's species.
        ours, theirs = (re.split("[ /-]", its.lower())[0] for its in (species["genus"], genus))
        if _LATIN.fullmatch(genus) and ours not in genus.lower() and theirs not in ours:
            return None
        return "species", f"{species['genus']} {species['epithet']}"
    if rank not in ("", "species"):
        return rank, words
    if rank == "species" and not alone:
        return None
    # "Prevotella sp. 3" and "Lachnospiraceae bacterium" say no more than their first words.
    words = re.sub(r" (spp?|bacterium)\b.*", "", words)
    if words.lower() in _PROKARYOTES:
        return "domain", words
    by_ending = next((its for ending, its in _ENDINGS.items() if words.endswith(ending)), None)
    return by_ending or ("genus" if _LATIN.fullmatch(words) else "unranked"), words


def _kind(path: Sequence[str]) -> str:
    names = [name.lower() for name in path]
    words = {*names, *(name.split()[0] for name in names)}
    if words & _PROKARYOTES:
        return OTHER if words & {"chloroplast", "mitochondria"} else PROKARYOTE
    if any(map(_VIRUS.search, names)):
        return OTHER
    return HOST if words & _HOSTS else OTHER if words & _OTHERS else PROKARYOTE
