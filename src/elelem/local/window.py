"""Choose a context window from a model's GGUF header and the machine's memory."""

import contextlib
import mmap
import os
import struct
from pathlib import Path
from typing import Any

SMALL_WINDOW = 8192  # all that the guide needs, and the least in which other models get work done
_LARGEST_WINDOW = 131_072
_SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_MOST_LAYERS = 1024  # a longer array is a vocabulary
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def choose_window(files: list[Path], memory: int) -> int:
    """The trained length, if that takes at most half of the memory that the weights leave."""
    try:
        header = _read_header(files[0])
        prefix = f"{header['general.architecture'].decode()}."
        model = {key.removeprefix(prefix): value for key, value in header.items()}
        trained, token_bytes = int(model["context_length"]), _bytes_per_token(model)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error):
        return SMALL_WINDOW  # if the file is damaged, llama.cpp will say how
    templates = [text for key, text in header.items() if key.startswith("tokenizer.chat_template")]
    if not any(b"tools" in text for text in templates):
        return min(trained, SMALL_WINDOW)
    spare = memory * 3 // 4 - sum(file.stat().st_size for file in files)
    affordable = spare // 2 // max(token_bytes, 1) // 1024 * 1024
    return min(trained, max(affordable, SMALL_WINDOW), _LARGEST_WINDOW)


def machine_memory() -> int:
    """In bytes. A container's limit counts."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for file in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return min(limits)


def _bytes_per_token(model: dict[str, Any]) -> int:
    """A 16-bit key and value for each head. Models with sliding or recurrent layers need less."""

    def by_layer(value: Any) -> list[int]:
        return value if isinstance(value, list) else [value] * min(layers, _MOST_LAYERS)

    layers, heads = model["block_count"], model["attention.head_count"]
    usual = model["embedding_length"] // max(*by_layer(heads), 1)
    width = model.get("attention.key_length", usual) + model.get("attention.value_length", usual)
    return int(2 * width * sum(by_layer(model.get("attention.head_count_kv", heads))))


def _read_header(file: Path) -> dict[str, Any]:
    """Without the vocabulary, on which the `gguf` package's reader spends seconds."""
    at = 16  # past the magic, the version and the count of tensors

    def read(kind: int) -> Any:
        nonlocal at
        if kind == _STRING:
            at += (length := struct.unpack_from("<Q", data, at)[0]) + 8
            return data[at - length : at]
        if kind == _ARRAY:
            item, count = read(4), read(10)
            if item == _ARRAY:
                raise ValueError("llama.cpp reads no array of arrays")
            if count <= _MOST_LAYERS:
                return [read(item) for _ in range(count)]
            if item != _STRING:
                at += count * struct.calcsize(_SCALARS[item])
            for _ in range(count if item == _STRING else 0):
                at += struct.unpack_from("<Q", data, at)[0] + 8
            return []
        at += (size := struct.calcsize(_SCALARS[kind]))
        return struct.unpack_from(f"<{_SCALARS[kind]}", data, at - size)[0]

    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return {read(_STRING).decode(): read(read(4)) for _ in range(read(10))}
