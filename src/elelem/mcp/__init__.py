"""The tools, prompts and resources of MCP servers."""
