"""The tables of statistical models of samples."""

from lake.store.columns import COHORT, INT, REAL, SAMPLE, TEXT, optional_real
from lake.store.tables import Column, Table

_MODEL = Column("model", TEXT, "The model's name")
_PART = Column("part", TEXT, "The share of its features that one worker fits")
_SOURCE = Column("source", TEXT, "Of the feature; empty for an outcome from the metadata")


MODELS = Table(
    "models",
    "The models that each refresh keeps up to date.",
    (_MODEL, Column("definition", TEXT, "JSON object: its method, outcome, terms and condition")),
    key=("model",),
)

MODEL_TERMS = Table(
    "model_terms",
    "The fitted terms of each model.",
    (
        _MODEL,
        _PART,
        _SOURCE,
        Column("feature", TEXT, "The outcome; empty if it is not one feature"),
        Column("term", TEXT, "As it was given; or `intercept`, or `cohort`"),
        Column("level", TEXT, "A category; empty for a number, and in PERMANOVA"),
        Column("baseline", TEXT, "The category that `level` is compared with", nullable=True),
        optional_real("estimate", "A slope, a log odds ratio, or PERMANOVA's R squared"),
        optional_real("se", "Its standard error"),
        optional_real("statistic", "t, z or F"),
        optional_real("p_value", "Two-sided"),
        optional_real("ci_low", "Lower end of the 95% interval"),
        optional_real("ci_high", "Upper end of the 95% interval"),
        Column("status", TEXT, "`ok`, or why there is no estimate"),
        Column("n", INT, "Samples that were fitted"),
        Column("n_subjects", INT, "Their subjects"),
        optional_real("subject_sd", "Of a mixed model's intercepts"),
        optional_real("loglik", "The model's log-likelihood"),
    ),
    key=("model", "part", "source", "feature", "term", "level"),
)

ORDINATIONS = Table(
    "ordinations",
    "Principal coordinates of Bray-Curtis dissimilarities.",
    (
        _MODEL,
        _PART,
        _SOURCE,
        COHORT,
        SAMPLE,
        *(Column(f"pcoa{n}", REAL, f"Coordinate {n}") for n in (1, 2, 3)),
        *(Column(f"share{n}", REAL, f"The share of all variation on axis {n}") for n in (1, 2, 3)),
    ),
    key=("model", "part", "source", "cohort", "sample_id"),
)
