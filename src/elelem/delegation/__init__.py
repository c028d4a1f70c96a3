"""`delegates` under a Host's trust, rules, sandbox and undo: the `code` verb and tool."""
