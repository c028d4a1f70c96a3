"""What the names of GGUF files say: which are models, how they are split, and how many bits."""

import re
from collections.abc import Collection

from elelem.errors import ElelemError

_USUAL_QUANTS = ("Q4_K_M", "Q8_0")  # as llama.cpp prefers them
_COMPANION = r"(?i:mmproj|imatrix|eagle3-)|mtp-|dflash-|dspark-"  # llama.cpp never loads these
# Whole models bear these words too, so such a file is only the last choice.
_PERHAPS_A_COMPANION = r"(?i)(?<![a-z])(mtp|eagle|dflash|dspark|draft|lora|vocoder|vocab)(?![a-z])"
_PART = r"(?i)(.*)-(\d{5})(-of-(\d{5})\.gguf)"
_BITS = r"(?i)(?<![a-z0-9])(?:[it]?q|b?f|(?:mx|nv)?fp)(\d{1,2})(?![a-z0-9])"
_LISTED = 30


def is_model(name: str) -> bool:
    return name.lower().endswith(".gguf") and not re.search(_COMPANION, name.rpartition("/")[2])


def parts_of(name: str) -> list[str]:
    """The names of all the files of the model to which this one belongs, in order."""
    if not (part := re.fullmatch(_PART, name)):
        return [name]
    return [f"{part[1]}-{number:05}{part[3]}" for number in range(1, int(part[4]) + 1)] or [name]


def bits_of(name: str) -> int:
    """Of a weight, roughly. A name that does not say is taken to be unquantized."""
    return int([16, *re.findall(_BITS, name)][-1])


def choose(repository: str, names: Collection[str], wanted: str | None) -> list[str]:
    """The files of one model. `wanted` is a quantization, or any other part of a name."""
    whole = [n for n in names if (parts := parts_of(n))[0] == n and set(parts) <= set(names)]
    if exact := [name for name in whole if name.rpartition("/")[2] == wanted]:
        return parts_of(exact[0])
    models = [name for name in whole if is_model(name)]
    fitting = [name for name in models if (wanted or "").lower() in name.lower()]
    if not fitting:
        listed = ", ".join(models[:_LISTED]) + ", …" * (len(models) > _LISTED)
        raise ElelemError(
            f"{repository} has no such file; put part of a name after a colon, as in "
            f"{repository}:Q8_0 (it has {listed})"
            if models
            else f"{repository} holds no whole model, only projectors, draft heads or stray parts; "
            "give --model another repository"
        )

    def rank(name: str) -> tuple[object, ...]:
        tags, bits = [wanted] if wanted else _USUAL_QUANTS, bits_of(name)
        lacks = [not re.search(rf"(?i)(?<![a-z0-9]){re.escape(tag)}[./-]", name) for tag in tags]
        doubts = len(re.findall(_PERHAPS_A_COMPANION, name))
        return doubts, lacks, bits < 4, abs(bits - 4), len(parts_of(name)), len(name), name

    return parts_of(min(fitting, key=rank))
