"""The science: arrays in, arrays out, with no I/O, Dask or SQL."""
