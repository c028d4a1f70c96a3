"""Reads a change without running it. What is found here only adds to what the runs show."""
