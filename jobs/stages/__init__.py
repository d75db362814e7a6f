"""The stages of a refresh, in the order in which they run."""

from lake.jobs.stages.barcodes import BARCODE
from lake.jobs.stages.clade_calls import CALL
from lake.jobs.stages.isolate_calls import ISOLATE
from lake.jobs.stages.pileups import PILEUP

STAGES = (ISOLATE, BARCODE, PILEUP, CALL)
