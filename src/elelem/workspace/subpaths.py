"""Whether one path lies in another, by their spelling alone."""


def inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
