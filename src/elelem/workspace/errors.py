class WorkspaceError(Exception):
    """An operation was refused or failed. The text names the cause and the way out."""


class CannotKeep(WorkspaceError):
    """A refusal to change a file, because undo could not bring back what it holds."""
