"""What a user writes for the model is UTF-8, or it is refused: no guess, and no U+FFFD."""

from pathlib import Path


class NotUtf8(ValueError):
    """Its text names the place, the cause and the way out."""


def user_text(given: bytes | str, source: str) -> str:
    """The text without a BOM or CRLF. `source` names it in the error.

    In a `str`, such as an argument, bytes that were not UTF-8 are lone surrogates.
    """
    data = given if isinstance(given, bytes) else given.encode(errors="surrogatepass")
    try:
        if (start := data.find(b"\0")) < 0:
            return data.decode().removeprefix("\ufeff").replace("\r\n", "\n")
        cause, likely = "NUL bytes, as UTF-16 and binary data do", "UTF-16"
    except UnicodeDecodeError as error:
        start, cause, likely = error.start, "bytes of another encoding", "WINDOWS-1252"
    line = data.count(b"\n", 0, start) + 1
    where = f"line {line}" if b"\n" in data.rstrip() else "it"
    raise NotUtf8(
        f"{source} is not UTF-8 text: {where} has {cause}; save it as UTF-8, "
        f"or convert it, as with `iconv -f {likely} -t UTF-8`"
    )


def read_user_text(path: Path, source: str, characters: int = -1) -> str:
    """A file's text, or that many characters of it."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        return user_text(file.read(characters), source)
