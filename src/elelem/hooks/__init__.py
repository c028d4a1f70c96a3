"""Command hooks, in Claude Code's format."""
