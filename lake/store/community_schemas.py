"""The tables of taxonomic profiles and community types."""

import pyarrow as pa

from lake.store.columns import COHORT, INT, LONG, REAL, SAMPLE, TEXT, kept_input
from lake.store.tables import Column, Table

_BATCH = (
    COHORT,
    Column("source", TEXT, "Which of a sample's profiles it is, such as 16S or shotgun"),
    Column("batch", TEXT, "Profiles that were added, and are classified, together"),
)
_BATCH_KEY = tuple(column.name for column in _BATCH)
_TAXON = (
    Column("rank", TEXT, "The lowest that the reads reached: `species` to `domain`, or `unranked`"),
    Column("taxon", TEXT, "The name at that rank, with spaces and without a prefix"),
)
_CENTROIDS = Column("centroids", TEXT, "The name of the set of centroids")

PROFILES = Table(
    "profiles",
    "One row for each profile of a sample.",
    (
        *_BATCH,
        SAMPLE,
        Column("method", TEXT, "`kraken2`, `bracken`, `metaphlan`, or `table` for any other"),
        Column("renamed", pa.bool_(), "False if its names are taken just as they were written"),
        Column("reads", LONG, "All of its reads; null if it was given as shares", nullable=True),
        Column("n_taxa", INT, "Taxa that it has, beside what was set aside"),
        Column("host_fraction", REAL, "Share that was set aside as a person's or an animal's"),
        Column("other_fraction", REAL, "As other eukaryotes', organelles' or viruses'"),
        Column("unclassified_fraction", REAL, "As having no name"),
        Column("digest", LONG, "A checksum of the profile"),
    ),
    key=(*_BATCH_KEY, "sample_id"),
    partition_by=("cohort",),
)

PROFILE_TAXA = Table(
    "profile_taxa",
    "Each profile's prokaryotes. A read is in one row only.",
    (
        *_BATCH,
        SAMPLE,
        *_TAXON,
        Column("abundance", REAL, "Share of the profile's prokaryotes", encoding="PLAIN"),
        Column("amount", REAL, "Reads, or whatever the file had"),
    ),
    key=(*_BATCH_KEY, "sample_id", "rank", "taxon"),
    partition_by=("cohort",),
    bulk=True,
    mergeable=True,
)

PROFILE_NAMES = Table(
    "profile_names",
    "How each name in a file of profiles was read.",
    (
        *_BATCH,
        Column("original", TEXT, "The name or lineage as the file has it"),
        *_TAXON,
        Column("kind", TEXT, "`prokaryote`, or what is set aside: `host`, `other`, `unclassified`"),
    ),
    key=(*_BATCH_KEY, "original"),
    partition_by=("cohort",),
)

GIVEN_SYNONYMS = Table(
    "given_synonyms",
    "The synonyms that users have added.",
    (
        Column("name", TEXT, "A species or a genus, as profiles have it"),
        Column("synonym", TEXT, "What it is to be counted as"),
    ),
    key=("name",),
)

CENTROID_SETS = Table(
    "centroid_sets",
    "The sets of centroids that profiles are classified by.",
    (
        _CENTROIDS,
        kept_input("digest", "SHA-256 of the lake's copy"),
        Column("origin", TEXT, "Its file, or how it was trained"),
    ),
    key=("centroids",),
)

CENTROIDS = Table(
    "centroids",
    "The mean composition of each type, without its zeros.",
    (
        _CENTROIDS,
        Column("sub_cst", TEXT, "The type"),
        Column("taxon", TEXT, "The column's heading"),
        Column("abundance", REAL, "Its share"),
    ),
    key=("centroids", "sub_cst", "taxon"),
)

TRAINING_SCORES = Table(
    "training_scores",
    "How well each number of clusters divided the cohort that centroids were trained on.",
    (
        _CENTROIDS,
        Column("within", TEXT, "The cluster that was split; empty for the whole cohort"),
        Column("clusters", INT, "The number of clusters"),
        Column("davies_bouldin", REAL, "The score; lower is better"),
        Column("chosen", pa.bool_(), "Whether this number was used"),
    ),
    key=("centroids", "within", "clusters"),
)

TAXON_MATCHES = Table(
    "taxon_matches",
    "What each taxon of a batch was counted as.",
    (
        *_BATCH,
        _CENTROIDS,
        *_TAXON,
        Column("counted_as", TEXT, "The centroids' column, or else the name it was summed under"),
        Column("rule", TEXT, "How it was matched: `same`, `synonym`, `genus`; or `none`"),
        Column("unresolved", pa.bool_(), "It is a genus whose species tell types apart"),
        Column("total", REAL, "The sum of its abundances in the batch"),
    ),
    key=(*_BATCH_KEY, "centroids", "rank", "taxon"),
    partition_by=("cohort",),
)

COMMUNITY_TYPES = Table(
    "community_types",
    "The type of each profile that has prokaryotes, by each set of centroids.",
    (
        *_BATCH,
        _CENTROIDS,
        SAMPLE,
        Column("cst", TEXT, "The broad type; null if it resembles none", nullable=True),
        Column("sub_cst", TEXT, "The most similar centroid, or null likewise", nullable=True),
        Column("score", REAL, "Yue and Clayton's theta to that centroid, from 0 to 1"),
        Column("margin", REAL, "How much less it is to the next"),
        Column("similarities", pa.map_(TEXT, REAL), "Theta to each centroid"),
        Column("shannon", REAL, "Diversity in bits, of the taxa as they were counted"),
        Column("matched_fraction", REAL, "Share in taxa that the centroids have"),
        Column("unresolved_fraction", REAL, "Share in genera whose species tell types apart"),
        Column("largest_unmatched", pa.list_(TEXT), "Up to three other taxa, largest first"),
        Column("digest", TEXT, "Of the centroids that the row comes from"),
    ),
    key=(*_BATCH_KEY, "centroids", "sample_id"),
    partition_by=("cohort",),
)
