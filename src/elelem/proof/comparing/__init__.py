"""Compares the runs of the check test by test, and comes to a verdict."""
