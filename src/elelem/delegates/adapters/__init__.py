"""The built-in agents' adapters, which are examples of `CommandLineAgent` and `Transcript`.

Each module says how to start one agent's program, and how to read its output.
"""

__all__: list[str] = []
