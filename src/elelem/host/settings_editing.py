"""Changes a settings file, and keeps its comments and layout."""

from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from elelem.host.errors import HostError
from elelem.workspace.writing import whole


def edited_rules(file: Path, effect: str, rule: str, *, present: bool) -> bytes | None:
    """The file's content with or without this rule, or None if it is so already."""
    document = _parsed(file)
    table = document.get("permissions", {})
    if not (isinstance(table, dict) and isinstance(rules := table.get(effect, []), list)):
        raise HostError(f"{file}: `permissions.{effect}` is not a list; correct the file")
    if (rule in rules) == present:
        return None
    if not present:
        while rule in rules:
            rules.remove(rule)
    elif effect in table:
        rules.append(rule)
    elif "permissions" in document:
        table[effect] = [rule]
    else:
        document["permissions"] = {effect: [rule]}
    return tomlkit.dumps(document).encode()


def with_provider(file: Path, name: str, row: dict[str, str]) -> bytes:
    """The file's content with this provider chosen, and with `row`, if any, as its table."""
    document = _parsed(file)
    document["provider"] = name
    if "model" in document and "model" in row:  # which would win over the row's
        document["model"] = row["model"]
    if row:
        document.setdefault("providers", tomlkit.table(is_super_table=True))[name] = row
    return tomlkit.dumps(document).encode()


def _parsed(file: Path) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(file.read_bytes().decode("utf-8-sig") if file.is_file() else "")
    except (TOMLKitError, UnicodeError, OSError) as error:
        raise HostError(f"{file}: {error}; correct the file") from None


def replace_file(real: Path, content: bytes) -> None:
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        whole.save(real, content)
    except OSError as error:
        raise HostError(f"{real} could not be written: {error.strerror}") from None
