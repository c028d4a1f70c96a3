"""What both ways of checking a value raise: by its Python type, and by a JSON Schema."""


class Mismatch(ValueError):
    """A value does not fit. The text names the field."""
