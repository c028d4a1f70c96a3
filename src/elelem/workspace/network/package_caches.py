"""Homes for cargo and go in the sandbox's cache, since both write where they keep what they fetch.

What the user has fetched already is linked into them, so that builds still work with no network.
"""

import contextlib
import os
import re
import shlex
from collections.abc import Mapping

from elelem.workspace.network.indexes import UserIndexes, cargo_home


class PackageCaches:
    def __init__(self, environ: Mapping[str, str], indexes: UserIndexes, cache: str) -> None:
        self._cache, self._indexes = cache, indexes
        self._cargo = cargo_home(environ)
        self._go_path = indexes.go_setting("GOPATH") or f"{environ.get('HOME', '')}/go"
        modules = indexes.go_setting("GOMODCACHE") or f"{self._go_path.split(':')[0]}/pkg/mod"
        self._go = f"{modules}/cache/download"
        self._seeded: set[str] = set()

    def prepare(self, root: str) -> dict[str, str]:
        """Put cargo's settings in place, and return the variables that lead to these homes."""
        # cargo finds ~/.cargo by itself from a project below it, and would add up their lists.
        above = os.path.dirname(self._cargo)
        is_found = self._cargo.endswith("/.cargo") and root.startswith(f"{above}/")
        self._write_cargo_config("" if is_found else self._indexes.cargo_config)
        return {
            "CARGO_HOME": f"{self._cache}/cargo",
            "GOMODCACHE": f"{self._cache}/go/pkg/mod",
            "GOPATH": f"{self._cache}/go:{self._go_path}",  # checksums are kept in the first
        }

    def seeding(self, argv: list[str], folders: tuple[str, ...]) -> list[str]:
        """`argv`, after the linking if it is the first command that may need it.

        The linking runs in the sandbox, because commands can plant links in the cache.
        """
        steps = []
        cargo, go = shlex.quote(self._cargo), shlex.quote(self._go)
        if self._is_due(self._cargo, r"\b(cargo|maturin)\b", "Cargo.toml", argv, folders):
            steps += [
                'mkdir -p "$CARGO_HOME/registry" "$CARGO_HOME/git"',
                f'cp -Rsn {cargo}/registry/cache "$CARGO_HOME/registry"',
                f'cp -Rpu {cargo}/registry/index "$CARGO_HOME/registry"',  # cargo rewrites these
                f'cp -Rpn {cargo}/git/db "$CARGO_HOME/git"',
            ]
        if self._is_due(self._go, r"\bgo\b", "go.mod", argv, folders):
            rewritten = r"-name list -o -name '*lock' -o -path '*/download/sumdb/*'"
            steps += [
                'mkdir -p "$GOMODCACHE/cache"',
                f'cp -Rsn {go} "$GOMODCACHE/cache"',
                rf'find "$GOMODCACHE/cache/download" -type l \( {rewritten} \) -delete',
            ]
        script = f'(PATH=/usr/bin:/bin:$PATH; {"; ".join(steps)}) 2>/dev/null; exec "$@"'
        return ["/bin/sh", "-c", script, "sh", *argv] if steps else argv

    def _is_due(
        self, source: str, program: str, marker: str, argv: list[str], folders: tuple[str, ...]
    ) -> bool:
        if source in self._seeded or not os.path.isdir(source):
            return False
        is_named = any(re.search(program, word) for word in argv)
        if is_named or any(os.path.exists(f"{folder}/{marker}") for folder in folders):
            self._seeded.add(source)
        return source in self._seeded

    def _write_cargo_config(self, text: str) -> None:
        """Through no link, since commands can write to the cache."""
        home = f"{self._cache}/cargo"
        if os.path.islink(home) or os.path.isfile(home):
            os.unlink(home)
        if not (text or os.path.isdir(home)):
            return
        os.makedirs(home, exist_ok=True)
        folder = os.open(home, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            draft = f"config-{os.urandom(8).hex()}"
            made = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(made, "w", encoding="utf-8", errors="surrogateescape") as file:
                file.write(text)
            with contextlib.suppress(IsADirectoryError):  # cargo then fails on it, and says so
                os.rename(draft, "config.toml", src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            os.close(folder)
