"""The parts of the proof benchmark: real fixes, cheats made from them, and their verdicts."""
