"""The types and columns that tables of several topics share."""

import pyarrow as pa

from lake.store.tables import Column

# Delta has no unsigned types.
TEXT, INT, LONG, REAL = pa.string(), pa.int32(), pa.int64(), pa.float64()

COHORT = Column("cohort", TEXT, "The study or batch that the sample was added under")
SAMPLE = Column("sample_id", TEXT, "The sample's name within its cohort")


def optional_real(name: str, meaning: str) -> Column:
    return Column(name, REAL, meaning, nullable=True)


def kept_input(name: str, meaning: str, nullable: bool = False) -> Column:
    """A column of the digests under which the lake keeps its copies of inputs."""
    return Column(name, TEXT, meaning, nullable, names_object=True)
