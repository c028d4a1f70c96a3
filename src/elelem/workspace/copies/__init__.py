"""What a private copy is made of. `worktrees.py` puts the parts together."""
