"""Patches in the format of `apply_patch`: reading one, finding its lines, and applying it whole."""
