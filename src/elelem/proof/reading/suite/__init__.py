"""What became of each test: moved, renamed, rewritten or weakened."""
