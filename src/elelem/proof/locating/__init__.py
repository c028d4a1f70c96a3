"""Ranks the statements of a project by how likely each is to be why the check fails."""
