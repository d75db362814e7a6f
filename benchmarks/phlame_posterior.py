"""Runs in PHLAME's environment: prints the CPU time of its Bayesian fit to one clade's counts."""

import sys
import time

import numpy as np
from phlame.classify import countsCSS_NEW

hits, depths = np.load(sys.argv[1])
started = time.process_time()
# The chain's length and burn-in are those of `phlame classify -m bayesian`.
countsCSS_NEW(hits, depths, seed=1, mode="bayesian").fit(max_pi=0.3, nchain=10_000, nburn=1000)
print(time.process_time() - started)
