"""Readers that turn users' files into arrays and records."""
