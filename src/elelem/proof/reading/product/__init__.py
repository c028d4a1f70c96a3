"""The ways in which product code can know its tests, for `source_cheats`."""
