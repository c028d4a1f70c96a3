"""Evidence in a request that holds in any language: its paths, names, numbers and rare words."""

import re

from elelem.proof.change.file_names import is_source

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # scripts that need no space beside a name
_LETTER = rf"[^\W{_UNSPACED}]"
_TOKEN = re.compile(rf"(?:{_LETTER}|[./@-])+")
_KNOWN_KIND = re.compile(
    r".*\.(md|rst|txt|json|toml|ya?ml|ini|cfg|conf|csv|xml|html|css|sql|env|properties)"
    r"|(.*/)?(\.\w*(ignore|rc|config|env|keep|attributes)[\w.]*|[A-Z][a-z]+file|LICENSE)"
)
_STEM = 5  # letters, so that a word meets its other forms and its cognates


def tokens(text: str) -> list[str]:
    """Words, with paths and versions left whole."""
    found = (token.rstrip(".-").removeprefix("./") for token in _TOKEN.findall(text))
    return list(dict.fromkeys(filter(None, found)))


def is_file_name(token: str) -> bool:
    return bool(re.fullmatch(r"[\w./@-]*(\w\w\.[a-zA-Z]\w*|\.[a-zA-Z][\w-]+|\w\.[ch])", token))


def is_of_a_known_kind(token: str) -> bool:
    """Surely a file's name, which example.com and Stock.take are not."""
    return is_source(token) or bool(_KNOWN_KIND.fullmatch(token))


def literals(text: str) -> list[str]:
    """What is spelt as in code and not as in prose: names, numbers, and words in quotes."""
    marked = re.findall(r"(?<![a-zA-Z])[`'\"“„«「]\s?([\w./-]+)|([a-zA-Z_]\w*)\(", text, re.ASCII)
    quoted = {token for pair in marked for each in pair for token in tokens(each)}
    return [t for t in tokens(text) if t in quoted or re.search(r"[\d_]|\w[A-Z]|\w\w\.\w", t)]


def terms(text: str) -> set[str]:
    """Each name whole, and the stems of the words that it is made of."""
    names = re.findall(rf"{_LETTER}+", text)
    found = {f"={name.lower()}" for name in names}
    for name in names:
        parts = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().split("_")
        found |= {part.removesuffix("s")[:_STEM] for part in parts if len(part) > 2}
    return found | set(re.findall(rf"(?=([{_UNSPACED}]{{2}}))", text))


def weights(text: str) -> dict[str, float]:
    """How much each term of a request says, before its rarity is known."""
    found = {term: 0.3 if len(term.lstrip("=")) < 4 else 1.0 for term in terms(text)}
    found = {term: weight / 2 if term[0] == "=" else weight for term, weight in found.items()}
    exact = {term for term in terms(" ".join(literals(text))) if term[0] == "="}
    return found | {term: 3.0 if len(term) > 2 else 0.5 for term in exact}


def whole(word: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!{_LETTER}){re.escape(word)}(?!{_LETTER})")
