"""The verbs that are too small for a package each."""
