"""Drivers made from the settings and the environment."""
