"""The tables of samples, clades and the lake itself, and the list of all."""

import pyarrow as pa

from lake.store import (
    community_schemas,
    domain_schemas,
    model_schemas,
    pangenome_schemas,
    source_schemas,
)
from lake.store.columns import COHORT, INT, LONG, REAL, SAMPLE, TEXT, kept_input, optional_real
from lake.store.tables import Column, Table

_TIME = pa.timestamp("us", "UTC")
_REFERENCE = Column("reference", TEXT, "The reference's name")
_GENOME = Column("genome", TEXT, "The isolate's name within its reference")
_CLADE = Column("clade", TEXT, "The clade's name within its reference")
_CONTIG = Column("contig", TEXT, "The contig's name in the reference's FASTA")
_POSITION = Column("pos", INT, "Position on the contig, from 1", encoding="DELTA_BINARY_PACKED")
_STAGE = Column("stage", TEXT, "The refresh stage")
_UNIT = Column("unit", TEXT, "The unit of work: its key, joined by slashes")
_LEVEL = Column("level", TEXT, "The level's name; empty for names that are in no level")
_LABEL = Column("label", TEXT, "What the level calls the clade")
_BUILD = Column("build", TEXT, "Digest of the barcodes that the row comes from")
_PILEUP = Column("pileup", TEXT, "Fingerprint of the pileup that the row comes from")

_READ_FILE = (
    Column("run", INT, "Sequencing run, from 1"),
    Column("role", TEXT, "`fastq_1`, `fastq_2`, or `bam` for BAM, CRAM and SAM"),
    Column("uri", TEXT, "Absolute path or URL"),
    Column("size", LONG, "Bytes; null if the server does not say", nullable=True),
    Column("version", TEXT, "ETag, modification time, or a remote FASTQ's checksum"),
    Column("md5", TEXT, "The checksum that was listed for it", nullable=True),
    kept_input("header", "SHA-256 of the lake's copy of a BAM's contig list", nullable=True),
)

SETTINGS = Table(
    "settings",
    "The settings that `config` has changed from their defaults.",
    (
        Column("reference", TEXT, "The reference that it is for; empty for the whole lake"),
        Column("name", TEXT, "The setting"),
        Column("value", TEXT, "As JSON"),
    ),
    key=("reference", "name"),
)

REFERENCE_GENOMES = Table(
    "reference_genomes",
    "The references that reads and isolates are aligned to.",
    (
        _REFERENCE,
        kept_input("fasta", "SHA-256 of the lake's copy of the sequence"),
        kept_input("tree", "SHA-256 of the user's tree; null if one is built", nullable=True),
        kept_input("classifier", "SHA-256 of an imported PHLAME database", nullable=True),
        Column("reference_group", TEXT, "The group that it competes in", nullable=True),
        kept_input("sketch", "SHA-256 of a MinHash sketch, for finding close references"),
    ),
    key=("reference",),
)

CONTIGS = Table(
    "contigs",
    "The contigs of each reference.",
    (
        _REFERENCE,
        _CONTIG,
        Column("ordinal", INT, "Place in the FASTA, from 1"),
        Column("length", INT, "Bases"),
    ),
    key=("reference", "contig"),
)

ISOLATES = Table(
    "isolates",
    "The genomes that clades are built from, under the reference that they were added to.",
    (
        _REFERENCE,
        _GENOME,
        kept_input("assembly", "SHA-256 of the lake's copy; null for reads", nullable=True),
        Column("outgroup", pa.bool_(), "Whether it was added as an outgroup"),
    ),
    key=("reference", "genome"),
)

ISOLATE_FILES = Table(
    "isolate_files",
    "Where the reads of each isolate without an assembly are. The lake keeps no copy of them.",
    (_REFERENCE, _GENOME, *_READ_FILE),
    key=("reference", "genome", "run", "role"),
)

GIVEN_CLADES = Table(
    "given_clades",
    "The clades that users have named or put in a level, by name or by their genomes.",
    (
        _REFERENCE,
        _LEVEL,
        _LABEL,
        Column("clade", TEXT, "The clade, if it was given by name", nullable=True),
        Column("genomes", pa.list_(TEXT), "Otherwise, the genomes that have this label"),
        kept_input("listed", "SHA-256 of the list of all genomes in their file", nullable=True),
    ),
    key=("reference", "level", "label"),
)

SAMPLES = Table(
    "samples",
    "One row a sample.",
    (COHORT, SAMPLE, Column("subject", TEXT, "The host, if the sheet names one", nullable=True)),
    key=("cohort", "sample_id"),
)

METADATA = Table(
    "metadata",
    "The cells of sample sheets' other columns.",
    (
        COHORT,
        SAMPLE,
        Column("name", TEXT, "The column's heading, in lower case"),
        Column("text", TEXT, "The cell as it was written"),
        Column("type", TEXT, "BIGINT, DOUBLE, BOOLEAN, DATE or VARCHAR", nullable=True),
        Column("value", TEXT, "The cell as SQL spells that type; null if missing", nullable=True),
    ),
    key=("cohort", "sample_id", "name"),
)

READ_FILES = Table(
    "read_files",
    "Where each sample's reads are. The lake keeps no copy of them.",
    (
        COHORT,
        SAMPLE,
        *_READ_FILE,
        Column("run_accession", TEXT, "As listed, or in its name", nullable=True),
    ),
    key=("cohort", "sample_id", "run", "role"),
)

ISOLATE_CALLS = Table(
    "isolate_calls",
    "Where each isolate differs from its reference, or has no base call.",
    (
        _REFERENCE,
        _GENOME,
        _CONTIG,
        _POSITION,
        Column("length", INT, "Positions in the run that starts here"),
        Column("allele", TEXT, "The isolate's base throughout the run; N for no call"),
    ),
    key=("reference", "genome", "contig", "pos"),
    partition_by=("reference",),
    bulk=True,
)

ISOLATE_REPEATS = Table(
    "isolate_repeats",
    "Where an isolate's reads are deep enough to come from several copies.",
    (_REFERENCE, _GENOME, _CONTIG, _POSITION, Column("length", INT, "Positions in the run")),
    key=("reference", "genome", "contig", "pos"),
    partition_by=("reference",),
    bulk=True,
)

ISOLATE_COVERAGE = Table(
    "isolate_coverage",
    "How well each isolate covers its reference, and each other reference of that one's group.",
    (
        _REFERENCE,
        _GENOME,
        Column("called_fraction", REAL, "Share of the reference at which it has a base call"),
        Column("snvs", INT, "Base calls that differ from the reference"),
        optional_real("median_depth", "Of its reads; null for an assembly"),
        Column("rival", TEXT, "The group's other reference that it covers best", nullable=True),
        Column("rival_called_fraction", REAL, "Its `called_fraction` there, or 0"),
    ),
    key=("reference", "genome"),
)

ISOLATE_QUALITY = Table(
    "isolate_quality",
    "Which isolates the clades were built from, and why any was left out.",
    (
        _REFERENCE,
        _GENOME,
        Column("included", pa.bool_(), "Whether the isolate is in the tree"),
        Column("outgroup", pa.bool_(), "Whether it serves as an outgroup instead"),
        Column("reason", TEXT, "Why it is not in the tree", nullable=True),
        Column("represented_by", TEXT, "The isolate that it was dereplicated to", nullable=True),
    ),
    key=("reference", "genome"),
)

TREES = Table(
    "trees",
    "The tree of each reference's isolates.",
    (
        _REFERENCE,
        Column("newick", TEXT, "Rooted, in SNVs; null if there is too little data", nullable=True),
        Column("n_genomes", INT, "Isolates used"),
        Column("core_sites", INT, "Positions called in nearly all of them"),
        Column("variable_sites", INT, "Core sites at which they differ"),
    ),
    key=("reference",),
)

BUILDS = Table(
    "builds",
    "Each reference's current barcodes.",
    (
        _REFERENCE,
        Column("n_genomes", INT, "Isolates that they were built from"),
        Column("outgroup_sites", INT, "Variable sites that outgroups bar from being markers"),
        Column("build", TEXT, "Digest of all in them that calls depend on"),
        Column("fingerprint", TEXT, "Of the unit of work that made them"),
    ),
    key=("reference",),
)

CLADES = Table(
    "clades",
    "The nested clades of each reference.",
    (
        _REFERENCE,
        _CLADE,
        Column("parent", TEXT, "The smallest clade around this one", nullable=True),
        Column("nesting", INT, "1 for a clade without a parent, 2 for its children, and so on"),
        Column("n_genomes", INT, "Isolates in the clade"),
        Column("n_markers", INT, "Alleles in its barcode"),
        optional_real("branch_length", "SNVs on its branch; null if imported"),
        optional_real("support", "That branch's support, 0 to 1"),
    ),
    key=("reference", "clade"),
)

CLADE_MEMBERS = Table(
    "clade_members",
    "The isolates of each clade.",
    (_REFERENCE, _CLADE, _GENOME),
    key=("reference", "clade", "genome"),
)

CLADE_NAMES = Table(
    "clade_names",
    "Every clade name ever given, so that none passes to another lineage.",
    (
        _REFERENCE,
        _CLADE,
        Column("inside", pa.list_(TEXT), "Digests of the isolates that have been in the clade"),
        Column("outside", pa.list_(TEXT), "Digests of those that have been outside it"),
    ),
    key=("reference", "clade"),
)

LEVELS = Table(
    "levels",
    "Named sets of disjoint clades, and the labels that users have given to clades.",
    (_REFERENCE, _LEVEL, _LABEL, _CLADE),
    key=("reference", "level", "label"),
)

BARCODES = Table(
    "barcodes",
    "Markers: the alleles that a clade's isolates share and no other isolate has.",
    (_REFERENCE, _CLADE, _CONTIG, _POSITION, Column("allele", TEXT, "The clade's base")),
    key=("reference", "clade", "contig", "pos"),
    partition_by=("reference",),
    bulk=True,
)

PILEUPS = Table(
    "pileups",
    "Base counts at each covered position. Only bases that differ from `ref` are spelt out.",
    (
        COHORT,
        SAMPLE,
        _REFERENCE,
        _CONTIG,
        _POSITION,
        Column("ref", TEXT, "The reference's base; N for any that is not A, C, G or T"),
        Column("depth_forward", INT, "Bases counted on the forward strand"),
        Column("depth_reverse", INT, "Bases counted on the reverse strand"),
        *(
            Column(
                f"alt_{base.lower()}_{strand}",
                INT,
                f"{base} on that strand; 0 if `ref` is {base}",
                encoding="PLAIN",
            )
            for strand in ("forward", "reverse")
            for base in "ACGT"
        ),
    ),
    key=("cohort", "sample_id", "reference", "contig", "pos"),
    partition_by=("reference", "cohort"),
    bulk=True,
)

COVERAGE = Table(
    "coverage",
    "How well each sample covers each reference. Each mate counts as a read.",
    (
        COHORT,
        SAMPLE,
        _REFERENCE,
        Column("depth", REAL, "Counted bases per position of the reference"),
        Column("typical_depth", REAL, "The same, outside piles of stray reads and plain holes"),
        Column("breadth", REAL, "Share of positions with a counted base"),
        optional_real("read_length", "Mean aligned length of the kept reads"),
        Column("reads_total", LONG, "Reads in the sample: the sum of the next six columns"),
        Column("reads_kept", LONG, "Reads whose bases were counted"),
        Column("reads_unmapped", LONG, "Dropped: not aligned to this reference"),
        Column("reads_low_mapq", LONG, "Dropped: mapping quality too low"),
        Column("reads_duplicate", LONG, "Dropped: a copy of an earlier fragment, or flagged so"),
        Column("reads_too_short", LONG, "Dropped: matched here, but trimming left too little"),
        Column("reads_qc_failed", LONG, "Dropped: flagged as failing QC, or has no sequence"),
        _PILEUP,
    ),
    key=("cohort", "sample_id", "reference"),
    partition_by=("reference",),
)

CLADE_CALLS = Table(
    "clade_calls",
    "One call for each sample and clade.",
    (
        COHORT,
        SAMPLE,
        _REFERENCE,
        _CLADE,
        Column("status", TEXT, "`present`, `novel`, `absent` or `low_coverage`"),
        Column("abundance", REAL, "The clade's share of the species; 0 unless present"),
        Column("abundance_low", REAL, "Lower end of the 95% interval"),
        Column("abundance_high", REAL, "Upper end; for a zero, the most that the data allow"),
        Column("novel_abundance", REAL, "Share of a novel relative, alone or beside the clade"),
        optional_real(
            "divergence",
            "DVb: the share of the clade's markers that the strain lacks. It describes the novel "
            "relative where there is one",
        ),
        optional_real("divergence_low", "Lower end of the 95% interval"),
        optional_real("divergence_high", "Upper end of the 95% interval"),
        Column("probability", REAL, "Posterior probability that the clade is present"),
        Column("markers_covered", INT, "Markers with a counted base"),
        Column("markers_seen", INT, "Markers with the clade's allele"),
        _BUILD,
        _PILEUP,
    ),
    key=("cohort", "sample_id", "reference", "clade"),
    partition_by=("reference",),
)

UNITS = Table(
    "units",
    "The finished units of work. A refresh does the wanted ones that are not here.",
    (_STAGE, _UNIT, Column("fingerprint", TEXT, "Digest of its inputs, settings and version")),
    key=("stage", "unit"),
    partition_by=("stage",),
)

FAILURES = Table(
    "failures",
    "Units that failed in their last attempt.",
    (
        _STAGE,
        _UNIT,
        Column("cohort", TEXT, "The unit's cohort, if it has one", nullable=True),
        Column("sample_id", TEXT, "The unit's sample, if it has one", nullable=True),
        Column("reference", TEXT, "The unit's reference, if it has one", nullable=True),
        Column("error", TEXT, "The file and the cause, on one line"),
        Column("permanent", pa.bool_(), "It waits for other inputs, or for `--retry-failed`"),
        Column("attempts", INT, "Refreshes in a row in which it failed in this way"),
        Column("fingerprint", TEXT, "Digest of what it was tried with"),
    ),
    key=("stage", "unit"),
)

RUNS = Table(
    "runs",
    "One row a refresh. Of one that is `unfinished`, only the start is known.",
    (
        Column("run", LONG, "Counts up from 1"),
        Column("started_at", _TIME, "When it began"),
        Column("finished_at", _TIME, "When it ended", nullable=True),
        Column("status", TEXT, "`done`, `failures`, `interrupted`, `stopped` or `unfinished`"),
        Column("version", TEXT, "Of strainlake, with a digest of its source"),
        Column("new_samples", LONG, "Samples that it found in the sources", nullable=True),
        Column("units_done", LONG, "Units that it computed", nullable=True),
        Column("units_failed", LONG, "Units and sources that it left failed", nullable=True),
        optional_real("cpu_seconds", "Of the driver, and of workers within units"),
        Column("done_by_stage", pa.map_(TEXT, LONG), "Units that it computed", nullable=True),
        Column("snapshot", LONG, "The lake as it left it", nullable=True),
        Column("error", TEXT, "Why it `stopped`", nullable=True),
        Column("settings", TEXT, "JSON object: each setting, and under `references` their own"),
    ),
    key=("run",),
)

SNAPSHOTS = Table(
    "snapshots",
    "One row a commit. The newest row says which version of each table is the lake.",
    (
        Column("snapshot", LONG, "Counts up from 1"),
        Column("committed_at", _TIME, "When it was made"),
        Column("operation", TEXT, "What made it"),
        Column("versions", TEXT, "JSON object: each table's Delta version"),
    ),
    key=("snapshot",),
)

_TOPICS = (source_schemas, community_schemas, pangenome_schemas, domain_schemas, model_schemas)
_DECLARED = [*globals().values(), *(its for topic in _TOPICS for its in vars(topic).values())]
TABLES = {table.name: table for table in _DECLARED if isinstance(table, Table)}
