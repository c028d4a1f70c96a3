"""The built-in plugins, in the order in which they load.

Each joins a feature to a Host, and imports only documented names from the host and the engine.
"""

BUILT_IN = (
    "instructions",
    "surroundings",
    "progress",
    "providers",
    "local",
    "toolkit",
    "blocked",
    "ask",
    "chat",
    "commands",
    "prices",
    "subagent",
    "todo",
    "history",
    "undo",
    "prove",
    "review",
    "trust",
    "login",
    "doctor",
    "completion",
    "web",
    "workflows",
    "durable",
    "delegation",
    "skills",
    "mcp",
    "acp",
    "tracing",
    "context",
    "hooks",
)
# These only give the model more that it can do, so an untrusted project may switch them off.
ABILITIES = ("toolkit", "subagent", "todo", "web", "delegation", "skills", "mcp", "context")
