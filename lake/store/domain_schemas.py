"""The tables of genomes, and of their protein domains."""

import pyarrow as pa

from lake.store.columns import INT, LONG, TEXT, kept_input, optional_real
from lake.store.tables import Column, Table

_GENOME = Column("genome", TEXT, "The genome's name")
_LIBRARY = Column("library", TEXT, "The library of profiles that the domains were found with")
_DOMAIN = Column("domain", TEXT, "The family's accession without its version, or else its name")
_COUNT = Column("count", INT, "Its hits, overlapping or not")
_PROTEIN = Column("protein", TEXT, "Digest of the sequence")
_SET = (
    _GENOME,
    _LIBRARY,
    Column("origin", TEXT, "`InterProScan`, `HMMER`, `pfam_scan`, `table` or `search`"),
    Column("n_families", INT, "Families with a hit"),
    Column("n_domains", LONG, "All hits"),
    Column("copies", pa.list_(INT), "Each count that a family has"),
    Column("families", pa.list_(INT), "How many families have it"),
    Column("digest", TEXT, "Of its counts"),
)


def _estimate(name: str, meaning: str) -> tuple[Column, Column]:
    return optional_real(name, meaning), optional_real(f"{name}_se", "Its standard error")


GENOMES = Table(
    "genomes",
    "The genomes that `add genomes` was given.",
    (
        _GENOME,
        Column("length", LONG, "Bases, as a sheet gave it", nullable=True),
        kept_input("assembly", "SHA-256 of the lake's copy", nullable=True),
        kept_input("proteins", "SHA-256 of the lake's copy", nullable=True),
        Column("labels", pa.map_(TEXT, TEXT), "Its taxa by rank, and a sheet's other cells"),
        Column("ordinal", LONG, "The order in which the genomes got their sequences"),
    ),
    key=("genome",),
)

GIVEN_SETS = Table(
    "given_sets", "Each genome's given domains, in sum.", _SET, key=("genome", "library")
)
GIVEN_COUNTS = Table(
    "given_counts",
    "The counts of domains that files gave.",
    (_GENOME, _LIBRARY, _DOMAIN, _COUNT),
    key=("genome", "library", "domain"),
)

LIBRARY_BLOCKS = Table(
    "library_blocks",
    "The lake's copy of each library of profiles.",
    (
        _LIBRARY,
        Column("block", INT, "From 1"),
        Column("n_profiles", INT, "Profiles in the block"),
        kept_input("profiles", "SHA-256 of the block"),
    ),
    key=("library", "block"),
)

GENE_CALLS = Table(
    "gene_calls",
    "One row a genome whose proteins are known.",
    (
        _GENOME,
        Column("n_proteins", INT, "Called or given"),
        Column("length", LONG, "Of its assembly", nullable=True),
    ),
    key=("genome",),
)

PROTEINS = Table(
    "proteins",
    "Each genome's distinct proteins.",
    (
        _GENOME,
        _PROTEIN,
        Column("copies", INT, "Genes that have it"),
        Column("sequence", TEXT, "Amino acids", encoding="PLAIN"),
    ),
    key=("genome", "protein"),
    bulk=True,
)

NEW_PROTEINS = Table(
    "new_proteins",
    "Each distinct protein, under the first genome that has it. Only there is it searched.",
    (_LIBRARY, _GENOME, _PROTEIN),
    key=("library", "genome", "protein"),
    bulk=True,
)

PROTEIN_SHARES = Table(
    "protein_shares",
    "Each genome's rows of `new_proteins`, in sum.",
    (_LIBRARY, _GENOME, Column("n_proteins", INT, "Its rows"), Column("digest", TEXT, "Of them")),
    key=("library", "genome"),
)

PROTEIN_DOMAINS = Table(
    "protein_domains",
    "The domains of each distinct protein, under the genome in which it was searched.",
    (_LIBRARY, _GENOME, _PROTEIN, _DOMAIN, _COUNT),
    key=("library", "genome", "protein", "domain"),
    partition_by=("library",),
)

FOUND_SETS = Table("found_sets", "Each genome's found domains, in sum.", _SET, key=GIVEN_SETS.key)
FOUND_COUNTS = Table(
    "found_counts",
    "The counts of domains that searches found.",
    GIVEN_COUNTS.columns,
    GIVEN_COUNTS.key,
)

DOMAIN_FITS = Table(
    "domain_fits",
    "Three zero-truncated models of each genome's counts of domains.",
    (
        _GENOME,
        _LIBRARY,
        Column("model", TEXT, "`poisson_lognormal`, `negative_binomial` or `log_series`"),
        Column("status", TEXT, "`ok`, or why the estimates are missing or not to be trusted"),
        Column("chosen", pa.bool_(), "Whether it has the least AIC"),
        optional_real("loglik", "Log-likelihood"),
        optional_real("aic", "Akaike's criterion"),
        optional_real("r_squared", "Of the families in each octave of Preston's plot"),
        *_estimate("mu", "Mean of the log-normal's logarithm"),
        *_estimate("sigma", "Standard deviation of that logarithm"),
        *_estimate("size", "The negative binomial's dispersion"),
        *_estimate("q", "The ratio by which its, or the log-series', tail falls"),
        *_estimate("alpha", "Fisher's, of the log-series"),
        Column("digest", TEXT, "Of the counts that were fitted"),
    ),
    key=("genome", "library", "model"),
)
