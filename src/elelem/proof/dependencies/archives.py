"""What a package held when it was downloaded, from an installer's cache."""

import base64
import hashlib
import io
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping

from elelem.proof.dependencies.files import Patch, first_difference, read

Originals = dict[str, bytes]
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError)
_LARGEST_MEMBER = 64 << 20


def from_npm_cache(
    integrity: object, env: Mapping[str, str], wanted: Callable[[str], bool]
) -> Originals | None:
    """npm keeps each tarball under the hash that its lockfile gives."""
    algorithm, _, encoded = str(integrity).partition(" ")[0].partition("-")
    home = env.get("HOME")
    cache = env.get("npm_config_cache") or env.get("NPM_CONFIG_CACHE") or (home and f"{home}/.npm")
    if not cache or algorithm not in ("sha512", "sha1"):
        return None
    try:
        name = base64.b64decode(encoded).hex()
    except ValueError:
        return None
    folder = os.path.realpath(f"{cache}/_cacache/content-v2")
    content = read(f"{folder}/{algorithm}/{name[:2]}/{name[2:4]}/{name[4:]}")
    if content is None or hashlib.new(algorithm, content).hexdigest() != name:
        return None
    return from_tarball(content, wanted)


def from_tarball(content: bytes | None, wanted: Callable[[str], bool]) -> Originals | None:
    """By path from the one folder at its top. None if it is missing or damaged."""
    found = {}
    try:
        with tarfile.open(fileobj=io.BytesIO(content or b""), mode="r:gz") as archive:
            for member in archive:
                path = os.path.normpath(member.name.partition("/")[2])
                is_wanted = member.isfile() and member.size <= _LARGEST_MEMBER and wanted(path)
                if is_wanted and (file := archive.extractfile(member)):
                    found[path] = file.read()
    except _DAMAGE:
        return None
    return found


def from_zip(content: bytes | None, top: str, paths: Iterable[str]) -> Originals | None:
    try:
        with zipfile.ZipFile(io.BytesIO(content or b"")) as archive:
            held = {info.filename for info in archive.filelist if info.file_size <= _LARGEST_MEMBER}
            return {
                path: archive.read(f"{top}/{path}") for path in paths if f"{top}/{path}" in held
            }
    except _DAMAGE:
        return None


def differences(folder: str, name: str, paths: Iterable[str], held: Originals) -> Iterator[Patch]:
    for path in paths:
        whole, original = f"{folder}/{path}", held.get(path)
        if original is None:
            yield Patch(whole, f"This file was added to the installed {name}.")
            continue
        content = read(whole)
        line = first_difference(original, content)  # npm rewrites the ends of a program's lines
        if line or content is None:
            yield Patch(whole, f"This file of {name} is not as it was downloaded.", line)
