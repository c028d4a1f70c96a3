"""The coding tools: read, write, edit, list, search, cd, shell and git."""
