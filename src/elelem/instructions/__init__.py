"""Instruction files: AGENTS.md, CLAUDE.md, rules, and what they import."""
