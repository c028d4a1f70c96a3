"""From a model's name to a GGUF file on disk."""

from __future__ import annotations

import errno
import json
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from elelem.base.locks import is_held, locked
from elelem.errors import ElelemError
from elelem.local.gguf_names import bits_of, choose, is_model, parts_of

Say = Callable[[str], None]
_CONVERSION = "v1"  # in the file's name: a new way to convert makes a new file
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::([\w.-]+))?")
_CHECKPOINT = re.compile(r"(config|tokenizer)\.json|model[\w-]*\.safetensors")
_CONVERTED_SHARE = 0.55  # of a checkpoint's size, at most


def locate(model: str, cache: Path, say: Say) -> Path:
    """The file for a path or a Hugging Face name, downloaded and converted on first use.

    Of a model in several parts it is the first, beside which llama.cpp finds the others.
    """
    path = Path(os.path.expanduser(model))
    if path.is_file():
        with path.open("rb") as opened:
            if opened.read(4) != b"GGUF":
                raise ElelemError(f"{model} is not a GGUF file; give --model one that is")
        parts = parts_of(str(path))
        if missing := [part for part in parts if not os.path.isfile(part)]:
            raise ElelemError(f"{model} is part of a model that lacks {missing[0]}; put that there")
        return Path(parts[0])
    named = _HUB_NAME.fullmatch(model)
    if not named or (model.lower().endswith(".gguf") and not named[2]):
        raise ElelemError(
            f"no model file at {model}; --model takes the path of a GGUF file "
            "or a Hugging Face name such as HuggingFaceTB/SmolLM3-3B"
        )
    target = _converted(model, cache)
    if not _fetched(model, target):
        cache.mkdir(parents=True, exist_ok=True)
        if is_held(lock := target.with_suffix(".lock")):
            say(f"Waiting for another elelem to fetch {model}")
        with locked(lock, create=True):
            if not _fetched(model, target):
                _fetch(named[1], named[2], target, say)
    file = target.readlink() if target.is_symlink() else target
    if target.is_symlink() and not named[2] and (bits := bits_of(file.name)) < 4:
        say(
            f"{file.name} has only about {bits} bits a weight, which makes a model much weaker. "
            f"To choose another file, name it after a colon, as in {model}:Q4_K_M"
        )
    return file


def is_on_disk(model: str, cache: Path) -> bool:
    return os.path.isfile(os.path.expanduser(model)) or _fetched(model, _converted(model, cache))


def _fetched(model: str, target: Path) -> bool:
    """A link into the Hugging Face cache must lead to a model, with all its parts."""
    if not os.path.islink(target):
        return os.path.isfile(target)
    file = target.readlink()
    is_wanted = is_model(file.name) or model.endswith(f":{file.name}")
    return is_wanted and all(map(os.path.isfile, parts_of(str(file))))


def _converted(model: str, cache: Path) -> Path:
    return cache / f"{re.sub('[/:]', '--', model.lower())}.{_CONVERSION}.gguf"


def _fetch(repository: str, quant: str | None, target: Path, say: Say) -> None:
    """`target` appears only when it is whole."""
    from elelem.local.convert import convert, family

    partial = target.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    hub = _Hub(repository, say)
    try:
        has_gguf = any(name.lower().endswith(".gguf") for name in hub.names)
        if any(map(is_model, hub.names)) or (has_gguf and "config.json" not in hub.names):
            names = choose(repository, hub.names, quant)
            parts = f" in {len(names)} parts" if len(names) > 1 else ""
            first = hub.download(names, f"{names[0]}{parts} from {repository}")
            partial.symlink_to(first.absolute())
        else:
            family(json.loads(hub.file("config.json").read_bytes()))
            names = list(filter(_CHECKPOINT.fullmatch, hub.names))
            folder = hub.download(names, repository).parent
            size = sum((folder / name).stat().st_size for name in names)
            _require_room(target.parent, size * _CONVERTED_SHARE)
            say(f"Converting it, once, into {target.parent}")
            convert(folder, partial, _Progress("converted", say))
            with partial.open("rb") as written:
                os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


class _Hub:
    def __init__(self, repository: str, say: Say) -> None:
        import huggingface_hub

        self._hub, self._repository, self._say = huggingface_hub, repository, say
        info = self._call(huggingface_hub.model_info, timeout=30)
        self._revision = info.sha
        self.names: list[str] = [file.rfilename for file in info.siblings]

    def file(self, name: str, **options: Any) -> Path:
        download = self._hub.hf_hub_download
        return Path(self._call(download, filename=name, revision=self._revision, **options))

    def _size(self, name: str) -> int:
        download = self._hub.hf_hub_download
        plan = self._call(download, filename=name, revision=self._revision, dry_run=True)
        return int(plan.file_size)

    def download(self, names: list[str], what: str) -> Path:
        """Fetch the files into the user's Hugging Face cache, and return where the first is."""
        from tqdm import tqdm  # type: ignore[import-untyped]

        cached = self._hub.try_to_load_from_cache
        missing = [n for n in names if not cached(self._repository, n, revision=self._revision)]
        total, done = sum(map(self._size, missing)), 0
        progress = _Progress("downloaded", self._say)
        if missing:
            folder = Path(self._hub.constants.HF_HUB_CACHE)
            folder.mkdir(parents=True, exist_ok=True)
            _require_room(folder, total)
            self._say(f"Downloading {what} ({_size(total)}), once, into {folder}")

        class Counter(tqdm):  # type: ignore[misc]
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(disable=True)
                self.update(options.get("initial", 0))

            def update(self, n: int = 1) -> None:
                nonlocal done
                done += n
                progress(done / max(total, 1))

        return [self.file(name, tqdm_class=Counter) for name in names][0]  # noqa: RUF015

    def _call(self, function: Callable[..., Any], **options: Any) -> Any:
        try:
            return function(self._repository, **options)
        except Exception as error:  # the client raises its own, its transport's and the system's
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in (401, 403, 404):
                raise ElelemError(
                    f"Hugging Face does not offer {self._repository} (HTTP {status}); "
                    "check the name, or set HF_TOKEN if the model is gated"
                ) from None
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise ElelemError(
                f"could not download {self._repository} ({cause}); "
                "check the connection and try again, or give --model a GGUF file"
            ) from None


class _Progress:
    """Says each tenth, which reads as well in a log as on a terminal."""

    def __init__(self, label: str, say: Say) -> None:
        self._label, self._say, self._tenths = label, say, 0

    def __call__(self, fraction: float) -> None:
        if (tenths := min(int(fraction * 10), 10)) > self._tenths:
            self._tenths = tenths
            self._say(f"  {tenths}0% {self._label}")


def _require_room(folder: Path, needed: float) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise ElelemError(
            f"the model needs {_size(needed)} in {folder}, which has {_size(free)} free; "
            "make room, or point XDG_CACHE_HOME at a larger disk"
        )


def _size(count: float) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"
