"""Figures from query results. They hold no state of Matplotlib's, so any thread can draw one."""
