"""The stages of a refresh, in the order in which they run."""

from lake.jobs.stages.ancestry import ANCESTRY, BRANCH
from lake.jobs.stages.barcodes import BARCODE
from lake.jobs.stages.clade_calls import CALL
from lake.jobs.stages.community_types import TYPE
from lake.jobs.stages.domain_fits import FIT
from lake.jobs.stages.domain_search import DOMAIN, SEARCH
from lake.jobs.stages.isolate_calls import ISOLATE
from lake.jobs.stages.levels import LEVEL
from lake.jobs.stages.models import MODEL
from lake.jobs.stages.pileups import PILEUP
from lake.jobs.stages.proteins import GENE, PROTEIN
from lake.jobs.stages.rate_comparisons import COVARIATE, PAIR
from lake.jobs.stages.read_profiles import PROFILE
from lake.jobs.stages.trees import TREE
from lake.jobs.stages.turnover import RATE

STAGES = (
    *(ISOLATE, TREE, BARCODE, LEVEL, PILEUP, CALL),
    *(PROFILE, TYPE),
    *(ANCESTRY, BRANCH, RATE, PAIR, COVARIATE),
    *(GENE, PROTEIN, SEARCH, DOMAIN, FIT),
    MODEL,
)
