"""A random walk of turns, the user's edits, kills, undo and redo, judged by a plain model."""
