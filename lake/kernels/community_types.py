"""Giving each community the type of the centroid that it is most like."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lake.kernels.ranges import Share
from lake.kernels.sequences import Integers, Reals

_SUBTYPE = re.compile(r"(I|III)-[AB]|(IV-C)\d|(.+)\.\d+")


@dataclass(frozen=True)
class TypeRules:
    min_score: Share = 0.0001


class Types(NamedTuple):
    similarities: Reals
    """[samples, centroids]"""
    best: Integers
    """The first of the most similar centroids."""
    score: Reals
    margin: Reals
    """Over the next centroid."""


def classify(profiles: sparse.csr_array, centroids: Reals) -> Types:
    """By Yue and Clayton's theta. Both have one column a taxon, with those that the other lacks.

    >>> classify(sparse.csr_array([[0.5, 0.5]]), np.array([[1, 0], [0.5, 0.5]])).similarities
    array([[0.5, 1. ]])
    """
    shared = profiles @ centroids.T
    squares = profiles.power(2).sum(axis=1)[:, None] + np.square(centroids).sum(axis=1)
    similarities = shared / (squares - shared)
    ranked = np.sort(np.pad(similarities, ((0, 0), (1, 0))), axis=1)
    return Types(similarities, similarities.argmax(axis=1), ranked[:, -1], np.diff(ranked)[:, -1])


def shannon_bits(profiles: sparse.csr_array) -> Reals:
    """
    >>> shannon_bits(sparse.csr_array([[0.25, 0.25, 0.5], [0, 1, 0]]))
    array([1.5, 0. ])
    """
    terms = profiles.copy()
    terms.data = terms.data * np.log2(1 / terms.data)
    return np.asarray(terms.sum(axis=1))


def largest_taxa(profiles: sparse.csr_array, count: int) -> tuple[Integers, Integers]:
    """Each sample's `count` largest columns: where each sample's start, and all in order."""
    sizes = np.diff(profiles.indptr)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    order = np.lexsort((profiles.indices, -profiles.data, rows))
    kept = order[np.arange(len(rows)) - profiles.indptr[rows] < count]
    return np.append(0, np.cumsum(sizes.clip(max=count))), profiles.indices[kept]


def broad_type(sub_type: str) -> str:
    """VALENCIA's own, or what comes before a last point and number.

    >>> [broad_type(name) for name in ("I-B", "IV-A", "IV-C2", "3.1", "gut")]
    ['I', 'IV-A', 'IV-C', '3', 'gut']
    """
    found = _SUBTYPE.fullmatch(sub_type)
    return found[found.lastindex or 0] if found else sub_type
