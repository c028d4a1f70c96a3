"""What the agent changed, with what it replaced, so that a turn can be undone and redone."""
