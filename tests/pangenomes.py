"""The real pangenomes with Panstripe's answers, and simulated ones as users' files."""

import gzip

import numpy as np
import pyarrow.csv

from lake.formats.gene_matrices import read_matrix
from lake.formats.trees import parse_tree
from lake.jobs.stored_pangenomes import branch_keys
from lake.kernels.gene_turnover import Branches


def records(path):
    options = pyarrow.csv.ParseOptions(delimiter="\t")
    return pyarrow.csv.read_csv(path, parse_options=options).to_pylist()


def key_of(row):
    return row["n_tips"], row["first_tip"], row["last_tip"]


def ladder_newick(tips):
    """Tip n joins all those before it."""
    return "(" * (tips - 1) + "t0:1" + "".join(f",t{tip}:1):1" for tip in range(1, tips)) + ";"


def matrix_path(folder, name):
    own = folder / name / "matrix.Rtab.gz"
    return own if own.exists() else folder / name.split("_")[0] / "matrix.Rtab.gz"


def load(folder, name, matrix=None):
    """The tree, its nodes' keys, and the names and presence of the genes that vary."""
    tree = parse_tree(gzip.decompress((folder / name / "tree.nwk.gz").read_bytes()).decode(), name)
    found = read_matrix(str(matrix_path(folder, matrix or name)), tree.tip_names)
    presence = found.presence()[:, [found.genomes.index(tip) for tip in tree.tip_names]]
    varying = presence.any(axis=1) & ~presence.all(axis=1)
    keys = list(map(key_of, branch_keys(tree).to_pylist()))
    return tree, keys, np.array(found.genes)[varying], presence[varying]


def branches(folder, name):
    rows = records(folder / name / "branches.tsv")
    core, depth, tip, events = (
        np.array([row[column] for row in rows], float)
        for column in ("core", "depth", "istip", "events")
    )
    return Branches(core, depth, tip > 0, events)
