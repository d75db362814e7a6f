"""Figures and exported files, from one snapshot."""
