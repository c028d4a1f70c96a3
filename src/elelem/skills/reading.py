"""Read one SKILL.md: YAML front matter, then Markdown."""

import json
import re
from pathlib import Path

import yaml
from msgspec import Struct

from elelem.base.user_text import NotUtf8, read_user_text

MAX_BYTES = 256_000
MAX_FRONT_MATTER = 16_000


class BadSkill(Exception):
    """The text says what is wrong with the file."""


class Skill(Struct, frozen=True):
    name: str
    description: str
    body: str
    folder: Path
    for_model: bool


def read(path: Path) -> Skill:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadSkill(f"it is over {MAX_BYTES:,} bytes; move details to files beside it")
        text = read_user_text(path, "it")
    except NotUtf8 as error:
        raise BadSkill(str(error)) from None
    except OSError as error:
        raise BadSkill(error.strerror) from None
    found = re.match(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", text, re.DOTALL | re.MULTILINE)
    if not found:
        raise BadSkill("it must start with a name and a description between two lines of ---")
    fields = _fields(found[1], first_line=text.count("\n", 0, found.start(1)) + 1)
    for key in ("name", "description"):
        if not fields.get(key):
            raise BadSkill(f"its front matter needs `{key}: some text`")
    if len(fields["name"]) > 64:
        raise BadSkill("its name is over 64 characters")
    for_model = fields.get("disable-model-invocation", "").lower() != "true"
    body = text[found.end() :].strip()
    return Skill(fields["name"], fields["description"], body, path.parent.resolve(), for_model)


def _fields(front: str, first_line: int) -> dict[str, str]:
    """The fields that are text, each on one line. Nothing is taken for a number or a date."""
    if len(front) > MAX_FRONT_MATTER:
        raise BadSkill(f"its front matter is over {MAX_FRONT_MATTER:,} characters")
    # Other agents accept `description: Use when: …` and `Fix #1` unquoted, so skills have them.
    front = re.sub(
        r"(?im)^(description|argument-hint):[ \t]+([^\s'\"|>].*)$(?!\n[ \t]+\S)",
        lambda line: f"{line[1]}: {json.dumps(line[2], ensure_ascii=False)}",
        front,
    )
    try:
        fields = yaml.load(front, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        raise BadSkill(f"line {line} is not valid YAML ({error.problem})") from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise BadSkill("its front matter has a control character, or nests too deep") from None
    items = fields.items() if isinstance(fields, dict) else ()
    return {key.lower(): " ".join(value.split()) for key, value in items if isinstance(value, str)}
