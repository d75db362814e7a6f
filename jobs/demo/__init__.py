"""`strainlake demo`: simulated inputs with a known truth, through the real pipeline."""
