"""Skills, commands and sub-agents that are written in Markdown, in Claude Code's formats."""
