"""The way out of the sandbox: a proxy that lets commands reach the hosts that are allowed."""
