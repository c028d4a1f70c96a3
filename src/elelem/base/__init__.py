"""Plumbing that every layer may use. It needs only the standard library and msgspec."""
