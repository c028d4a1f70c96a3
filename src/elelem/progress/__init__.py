"""The Outputs of every verb but chat."""
