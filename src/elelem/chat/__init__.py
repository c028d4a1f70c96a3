"""The terminal's Input and Output."""
