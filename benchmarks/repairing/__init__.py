"""The tasks of `scripts/bench repair`, and how they are laid out, attempted and judged."""
