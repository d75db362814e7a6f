"""The tables of pangenomes, and of gene gain and loss."""

import pyarrow as pa

from lake.store.columns import INT, LONG, REAL, TEXT, kept_input, optional_real
from lake.store.tables import Column, Table

_PANGENOME = Column("pangenome", TEXT, "The pangenome's name")
_CLADE = Column("clade", TEXT, "A clade of its reference; empty for the whole tree")
_GENE = Column("gene", TEXT, "The gene family's name in the matrix")
_BLOCK = Column("block", TEXT, "The block of genes")
_COMPARISON = Column("comparison", TEXT, "The comparison's name")
_BRANCH = Column("branch", INT, "The node below the branch, in preorder; the root is 0")
_BRANCH_KEY = (
    Column("n_tips", INT, "Tips below the branch"),
    Column("first_tip", TEXT, "The first of them, in byte order"),
    Column("last_tip", TEXT, "The last of them"),
)
_CHANGES = (
    Column("gains", REAL, "Genes gained; a fraction where the history is uncertain"),
    Column("losses", REAL, "Genes lost"),
)
_STATUS = Column("status", TEXT, "`ok`, or why there is no p-value or interval")
_FEW = Column("few_genomes", pa.bool_(), "Whether a tree has under 30 tips")
_UNITS = Column("units", TEXT, "Of branch lengths", nullable=True)


_INTERVAL = (
    optional_real("ci_low", "Lower end of the 95% interval"),
    optional_real("ci_high", "Its upper end"),
)
_CONTRAST = (
    _STATUS,
    optional_real("ratio", "The exponential of `estimate`, for a term that is a ratio"),
    optional_real("ratio_low", "Lower end of its 95% interval"),
    optional_real("ratio_high", "Upper end of its 95% interval"),
    optional_real("p_value", "Two-sided"),
    optional_real("estimate", "The difference in the term"),
    optional_real("se", "Its robust standard error"),
    *_INTERVAL,
    optional_real("length", "The branch length at which rates are compared"),
    optional_real("depth", "How far back from the tips they are compared"),
    _FEW,
)
_TERM = Column("term", TEXT, "`rate`, `tips`, `length`, `depth`, `event_size` or `dispersion`")

PANGENOMES = Table(
    "pangenomes",
    "One row a gene-presence matrix.",
    (
        _PANGENOME,
        Column("n_genomes", INT, "Genomes in the matrix"),
        Column("n_genes", LONG, "Genes in the matrix"),
        _UNITS,
        Column("reference", TEXT, "The reference whose tree it uses", nullable=True),
        kept_input("tree", "Or SHA-256 of its own tree", nullable=True),
        kept_input("genomes", "SHA-256 of the list of its genomes"),
    ),
    key=("pangenome",),
)

GENE_BLOCKS = Table(
    "gene_blocks",
    "The lake's copy of each matrix, in blocks of genes.",
    (_PANGENOME, _BLOCK, kept_input("genes", "SHA-256 of its bits")),
    key=("pangenome", "block"),
)

GENE_PRESENCE = Table(
    "gene_presence",
    "One row for each gene that a genome has, whether or not the genome is in the tree.",
    (_PANGENOME, Column("genome", TEXT, "The genome's name in the matrix"), _GENE),
    key=("pangenome", "genome", "gene"),
    partition_by=("pangenome",),
    bulk=True,
)

GENE_EVENTS = Table(
    "gene_events",
    "Which genes changed on which branch, where the change is 0.01 or more.",
    (_PANGENOME, _BLOCK, _GENE, *_BRANCH_KEY, *_CHANGES),
    key=("pangenome", "block", "gene", "n_tips", "first_tip"),
    partition_by=("pangenome",),
    bulk=True,
)

BLOCK_EVENTS = Table(
    "block_events",
    "All the changes of one block of genes, on each branch.",
    (_PANGENOME, _BLOCK, _BRANCH, *_CHANGES),
    key=("pangenome", "block", "branch"),
    partition_by=("pangenome",),
    bulk=True,
)

BRANCH_EVENTS = Table(
    "branch_events",
    "One row a branch of each pangenome's tree.",
    (
        _PANGENOME,
        *_BRANCH_KEY,
        Column("core", REAL, "The branch's length"),
        Column("depth", REAL, "From the root to where it starts"),
        Column("is_tip", pa.bool_(), "Whether it ends in a genome"),
        *_CHANGES,
        Column("events", REAL, "Their sum"),
        _BRANCH,
        Column("parent", INT, "The node above it"),
    ),
    key=("pangenome", "branch"),
    partition_by=("pangenome",),
    bulk=True,
)

GAIN_LOSS = Table(
    "gain_loss",
    "The rate of gene gain and loss of each pangenome, and of each of its large clades.",
    (
        _PANGENOME,
        _CLADE,
        optional_real("rate", "Genes gained or lost in a unit of length of internal branches"),
        optional_real("rate_low", "Lower end of the 95% interval"),
        optional_real("rate_high", "Upper end of the 95% interval"),
        _UNITS,
        optional_real("gain_share", "The part of `rate` that is gains"),
        _STATUS,
        Column("n_genomes", INT, "Tips"),
        _FEW,
        Column("reference", TEXT, "The reference whose tree it uses", nullable=True),
    ),
    key=("pangenome", "clade"),
)

GAIN_LOSS_RATES = Table(
    "gain_loss_rates",
    "The coefficients of Panstripe's regression of each branch's events.",
    (
        _PANGENOME,
        _CLADE,
        Column("model", TEXT, "`intercept`, or `published`, which has none"),
        Column("term", TEXT, "`intercept`, `istip`, `core`, `depth` or `istip:core`"),
        optional_real("estimate", "On the scale of the link"),
        optional_real("se", "The model's standard error"),
        optional_real("p_value", "By the bootstrap"),
        *_INTERVAL,
        _STATUS,
        _FEW,
        optional_real("model_p_value", "By the t test, as Panstripe gives it"),
        optional_real("power", "Of the mean, in the variance"),
        Column("power_at_limit", pa.bool_(), "Whether it is at 1.01 or 1.99", nullable=True),
        optional_real("dispersion", "Pearson's"),
        Column("replicates", INT, "Replicates that gave an estimate"),
    ),
    key=("pangenome", "clade", "model", "term"),
)

COMPARISONS = Table(
    "comparisons",
    "The members of each comparison.",
    (
        _COMPARISON,
        _PANGENOME,
        _CLADE,
        Column("ordinal", INT, "Its place among them, from 1"),
        Column("covariates", TEXT, "JSON object; null in a comparison of pairs", nullable=True),
    ),
    key=("comparison", "pangenome", "clade"),
)

RATE_COMPARISONS = Table(
    "rate_comparisons",
    "How the second of two pangenomes differs from the first.",
    (
        _COMPARISON,
        *(
            Column(f"{column.name}_{side}", TEXT, f"{column.meaning}, for the {nth}")
            for side, nth in (("a", "first"), ("b", "second"))
            for column in (_PANGENOME, _CLADE)
        ),
        _TERM,
        *_CONTRAST,
        optional_real(
            "likelihood_p_value", "Of the likelihood ratio alone, for size and dispersion"
        ),
    ),
    key=("comparison", "pangenome_a", "clade_a", "pangenome_b", "clade_b", "term"),
)

RATE_ASSOCIATIONS = Table(
    "rate_associations",
    "How gain and loss go with the covariates of many pangenomes.",
    (
        _COMPARISON,
        Column("covariate", TEXT, "Its heading"),
        Column("level", TEXT, "A category; empty for a number, and for the test of all categories"),
        Column("baseline", TEXT, "The category that `level` is compared with", nullable=True),
        _TERM,
        *_CONTRAST,
        Column("n_pangenomes", INT, "Those with a fit and with every covariate"),
    ),
    key=("comparison", "covariate", "level", "term"),
)
