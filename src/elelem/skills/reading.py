"""Read one skill, command or sub-agent: front matter, then Markdown."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from elelem.base import front_matter
from elelem.base.user_text import NotUtf8, read_user_text

MAX_BYTES = 256_000
MAX_NAME = 64
DocumentKind = Literal["skill", "command", "sub-agent"]

_OF_ALL = "name description model"
_OF_PROMPTS = (
    f"{_OF_ALL} when-to-use argument-hint arguments allowed-tools disable-model-invocation "
    "user-invocable disallowed-tools hide-from-slash-command-tool"
)
_UNDERSTOOD: dict[DocumentKind, str] = {
    "skill": _OF_PROMPTS,
    "command": _OF_PROMPTS,
    "sub-agent": f"{_OF_ALL} tools disallowed-tools permission-mode max-turns skills",
}
_ONLY_INFORMATIVE = "license metadata compatibility version author category tags color"


class BadDocument(Exception):
    """The text says what is wrong with the file."""


class Document(Struct, frozen=True, kw_only=True):
    kind: DocumentKind
    name: str
    description: str
    body: str
    fields: front_matter.Fields
    path: Path
    is_users: bool
    for_model: bool
    for_user: bool

    @property
    def folder(self) -> Path:
        return self.path.parent.resolve()

    @property
    def title(self) -> str:
        return f"the {self.kind} {'/' * (self.kind == 'command')}{self.name}"

    @property
    def ignored_fields(self) -> list[str]:
        return self.fields.other_than(*f"{_UNDERSTOOD[self.kind]} {_ONLY_INFORMATIVE}".split())


def read(path: Path, kind: DocumentKind, name: str, *, is_users: bool = False) -> Document:
    """`name` is what the path gives. A skill or a sub-agent may state another."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BadDocument(f"it is over {MAX_BYTES:,} bytes; move details to files beside it")
        fields, body = front_matter.split(read_user_text(path, "it"))
        for key in _UNDERSTOOD[kind].split():
            fields.text(key)  # what has the wrong shape is refused now, not at its first use
        is_hidden = fields.flag("hide-from-slash-command-tool", default=False)  # an older name
        is_withheld = fields.flag("disable-model-invocation", default=is_hidden)
        for_user = fields.flag("user-invocable", default=True)
    except (NotUtf8, front_matter.BadFrontMatter) as error:
        raise BadDocument(str(error)) from None
    except OSError as error:
        raise BadDocument(error.strerror) from None
    is_described = "description" in fields
    if kind == "sub-agent" and not is_described:
        raise BadDocument("its front matter needs `description: some text`")
    if not (body or is_described):
        raise BadDocument("it is empty")
    if kind != "command":
        name = fields.text("name") or name
        if len(name) > MAX_NAME:
            raise BadDocument(f"its name is over {MAX_NAME} characters")
    description = fields.text("description") or re.sub(r"^#+\s*", "", body.partition("\n")[0])
    return Document(
        kind=kind,
        name=name,
        description=f"{description} {fields.text('when-to-use')}".strip(),
        body=body,
        fields=fields,
        path=path,
        is_users=is_users,
        for_model=not is_withheld and (is_described or kind != "command"),
        for_user=for_user,
    )
