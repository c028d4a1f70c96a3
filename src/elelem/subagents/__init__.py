"""The `task` tool, which hands jobs to sub-agents."""
