"""What changed since the baseline, and which of it is code, tests or settings."""
