"""Drivers for the clouds, each signed in by its vendor's own credentials library."""
