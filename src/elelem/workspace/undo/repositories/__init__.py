"""Undo for git repositories, by meaning: refs, stashes, the index and lost objects.

`folders` says which paths belong to a repository, and `changes` is the door to the rest.
"""
