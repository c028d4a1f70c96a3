"""Between the protocol's content blocks and a Message's parts."""

import base64
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from elelem.base.text import fenced
from elelem.engine.messages import Document, Image, Message, Text
from elelem.host.attachments import LINE_RANGE, with_attachments
from elelem.host.errors import HostError
from elelem.host.session import Session


def line_of(blocks: Sequence[Any], session: Session) -> str:
    """What the user typed, with each file that they linked to as an @path in its place."""
    line = ""
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                line += text
            case schema.ResourceContentBlock(uri=uri):
                is_a_range = re.fullmatch(LINE_RANGE, uri.partition("#")[2])
                name = _name(uri, session, lines=bool(is_a_range))
                line += _spaced(line, uri if name == uri else f'@"{name}"')
            case schema.EmbeddedResourceContentBlock(resource=resource):
                line += _spaced(line, f"[{_name(resource.uri, session, lines=True)}]")
    return line


def message_of(blocks: Sequence[Any], session: Session) -> Message:
    typed = with_attachments(session, line_of(blocks, session))
    parts = [*typed.parts, *embedded_in(blocks, session)]
    if not parts and not typed.text.strip():
        raise HostError("the message is empty")
    return Message.user(typed.text, *parts)


def embedded_in(blocks: Sequence[Any], session: Session) -> list[Text | Image | Document]:
    return [part for block in blocks for part in _parts(block, session)]


def blocks_of(text: str, parts: Sequence[object] = ()) -> Iterator[Any]:
    """Text and pictures. Attached files are named in the text already."""
    if text:
        yield schema.TextContentBlock(text=text)
    for part in parts:
        if isinstance(part, Image) and part.data and part.media_type:
            data = base64.b64encode(part.data).decode()
            yield schema.ImageContentBlock(data=data, mime_type=part.media_type)


def _parts(block: Any, session: Session) -> list[Text | Image | Document]:
    match block:
        case schema.ImageContentBlock():
            return [Image(_decoded(block.data), block.mime_type)]
        case schema.AudioContentBlock():
            raise HostError("a message from an editor cannot hold audio; send text instead")
        case schema.EmbeddedResourceContentBlock(resource=resource):
            name, kind = _name(resource.uri, session, lines=True), resource.mime_type or ""
            if isinstance(resource, schema.TextResourceContents):
                return [Text(f"The user attached {name}:\n{fenced(resource.text)}")]
            if kind.startswith("image/"):
                return [Image(_decoded(resource.blob), kind)]
            if kind == "application/pdf":
                return [Document(_decoded(resource.blob), kind, os.path.basename(name))]
            raise HostError(f"{name} cannot be attached: it is not text, an image or a PDF")
    return []


def _name(uri: str, session: Session, *, lines: bool = False) -> str:
    """A file's path as the model would write it; any other address as it is."""
    if not uri.lower().startswith("file:"):
        return uri
    address, cwd = urlsplit(uri), session.workspace.cwd
    path = os.path.normpath(unquote(address.path))
    if path.startswith(f"{cwd}/"):
        path = os.path.relpath(path, cwd)
    return f"{path}#{address.fragment}" if lines and address.fragment else path


def _spaced(line: str, word: str) -> str:
    return f" {word}" if line[-1:].strip() else word


def _decoded(data: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise HostError("an attachment is not valid base64; attach it again") from None
