"""Going back and forth between turns, with the files, the messages and baselines in step."""
