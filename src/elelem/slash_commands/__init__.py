"""The built-in slash commands. They speak only through `session.input` and `session.output`."""
