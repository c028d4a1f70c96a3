"""Rename a name or a file wherever it is meant. The model says which, and writes nothing."""

import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from functools import partial

from elelem.local.guide import pieces, source, words
from elelem.local.guide.job import Job
from elelem.local.guide.journal import Unfinished
from elelem.local.guide.project import stem
from elelem.proof.change.file_names import is_source

_STRING = re.compile(r"""("|'|`)(?:\\.|(?!\1).)*\1""")
_FILLED_IN = re.compile(r"(\{[^}]*|\$\(?\(?)$")
_PATH = re.compile(r"[\w./@-]*[\w@-]")


def rename(job: Job, old: str, new: str) -> bool:
    """Gives whether the name was found."""
    if " " in new and old.islower() and old.isalpha():
        return False  # as in "title -> My Shop", it says what is to have a new value
    owner, _, member = old.rpartition(".")
    if (
        owner.isidentifier()
        and not words.is_of_a_known_kind(old)
        and any(
            member in source.definitions("\n".join(job.project.files[path]))
            for path in job.project.containing(member)
        )
    ):
        old, new = member, new.removeprefix(f"{owner}.")
    project, word = job.project, words.whole(old)
    named = project.read(project.named(job.request.text))
    paths = dict.fromkeys([*named, *project.containing(old)])
    texts = {path: "\n".join(project.files[path]) for path in paths}
    texts = {path: text for path, text in texts.items() if word.search(text)}
    homes = [p for p, text in texts.items() if is_source(p) and old in source.definitions(text)]
    named = [path for path in named if path in texts]
    if named and (not homes or {*homes} & {*named}):
        # Another file follows only if it takes the name from one of these.
        origins = [p for p in named if p in homes or not (is_source(p) or pieces.is_prose(p))]
        users = [p for p in texts if p not in homes and any(_uses(p, texts[p], o) for o in origins)]
        texts = {path: texts[path] for path in (*named, *users)}
    for path in homes:
        if new in source.definitions(texts.get(path, "")):
            raise Unfinished(f"{path} already defines {new}")
    assigned = re.compile(rf"{word.pattern}\s*(:?=[^=]|[,)].*[:{{]$)", re.MULTILINE)
    is_code = bool(homes) or any(is_source(p) and assigned.search(t) for p, t in texts.items())
    key = re.compile(rf"(?m)^\W*{word.pattern}(\W? *[=:]|\]$)")
    if any(key.search(t) for p, t in texts.items() if not (is_source(p) or pieces.is_prose(p))):
        is_code = False  # the code reads a setting by a string
        is_read = any(
            re.search(rf"[\"']{word.pattern}", texts[p]) for p in filter(is_source, texts)
        )
        if old.islower() and not (homes or is_read or old in words.literals(job.request.text)):
            return False  # as in "name -> till", it may be the value that is to change
    own = {part for path in project.paths for part in (stem(path), *path.split("/"))}

    changed = {}
    for path in texts:
        lines = list(project.files[path])
        foreign = _imported(texts[path]) - own if homes else set()
        for number in _scope(job, path, old, is_local=not homes):
            meant = partial(_is_meant, foreign=foreign, is_code=is_code and is_source(path))
            lines[number] = _replaced(word, lines[number], new, meant)
        if error := source.new_syntax_error(path, project.files[path], lines):
            raise Unfinished(f"after that rename, {error}")
        if lines != project.files[path]:
            changed[path] = lines
    project.save(changed)
    job.done += [f"Renamed {old} to {new} in {', '.join(changed)}."] if changed else []
    return bool(changed)


def _uses(path: str, text: str, home: str) -> bool:
    shares_a_package = home.endswith(".go") and posixpath.dirname(home) == posixpath.dirname(path)
    names = filter(None, [stem(home), posixpath.basename(posixpath.dirname(home))])
    return shares_a_package or any(words.whole(name).search(text) for name in names)


def _scope(job: Job, path: str, old: str, *, is_local: bool) -> Sequence[int]:
    """A local name is renamed only in the function that the request names, if it names one."""
    lines, asked = job.project.files[path], words.tokens(job.request.text)
    for start, line in enumerate(lines if is_local else ()):
        if {*source.definitions(line)} & {*asked}:
            depth = len(pieces.margin(line))
            later = (n for n in range(start + 1, len(lines)) if lines[n].strip())
            end = next((n for n in later if len(pieces.margin(lines[n])) <= depth), len(lines))
            if words.whole(old).search("\n".join(lines[start:end])):
                return range(start, end)
    return range(len(lines))


def _imported(text: str) -> set[str]:
    found = re.findall(r"(?m)^\s*import \"?(\w+)\"?$|^\t\"(\w+)\"$|(\w+) = require\(.\w", text)
    return {"".join(groups) for groups in found} | {"JSON", "Math", "console", "Object"}


def _is_meant(match: re.Match[str], foreign: Collection[str], is_code: bool) -> bool:
    """Not a library's name that is spelt the same, a module, or a word of some message."""
    line, before = match.string, match.string[: match.start()]
    owner = re.search(r"(\w+)\.$", before)
    if not is_code:
        return not re.match(r"\.(py|js|ts|go|sh)\b", line[match.end() :])
    if (owner and owner[1] in foreign) or re.fullmatch(r"\s*from [\w.]*", before):
        return False
    for string in _STRING.finditer(line):
        if string.start() < match.start() < string.end():
            inside = line[string.start() : match.start()]
            is_plain_word = match[0].isalpha() and match[0][1:].islower()
            is_reference = _FILLED_IN.search(inside) or "__all__" in line or owner
            return not inside.endswith("/") and bool(is_reference or not is_plain_word)
    return True


def _replaced(
    word: re.Pattern[str], line: str, new: str, meant: Callable[[re.Match[str]], bool]
) -> str:
    return word.sub(lambda match: new if meant(match) else match[0], line)


def after_a_move(path: str, lines: Sequence[str], old: str, new: str) -> list[str]:
    """The lines of `path`, with their paths and imports following a file from `old` to `new`."""
    was, folder = posixpath.dirname(old if path == new else path), posixpath.dirname(path)

    def follow(match: re.Match[str]) -> str:
        written = match[0]
        target = posixpath.normpath(posixpath.join(was, written))
        is_relative = written.startswith(("./", "../"))
        if is_relative and target == posixpath.splitext(old)[0]:
            target = posixpath.splitext(new)[0]
        elif target == old:
            target = new
        elif not (is_relative and path == new):
            return new if written == old else written
        moved = posixpath.relpath(f"/{target}", f"/{folder}")
        return f"./{moved}" if is_relative and not moved.startswith("../") else moved

    lines = [_PATH.sub(follow, line) for line in lines]
    if path.endswith(".py") and old.endswith(".py") and new.endswith(".py"):
        return _with_module_moved(lines, old, new)
    return lines


def _with_module_moved(lines: list[str], old: str, new: str) -> list[str]:
    stays = posixpath.dirname(old) == posixpath.dirname(new)
    before, after = (stem(old), stem(new)) if stays else (source.module(old), source.module(new))
    name, text = re.escape(before), "\n".join(lines)
    prefix = r"[\w.]*?\b" if stays else ""
    text = re.sub(rf"(?m)^(\s*from {prefix}){name}(?= import)", rf"\g<1>{after}", text)
    package = re.escape(posixpath.basename(posixpath.dirname(old)))
    opening = rf"(?:from (?:[\w.]*\b{package}|\.+) )?" if stays else ""
    bound = rf"(?m)^(\s*{opening}import (?:[\w.]+, )*{prefix}){name}(?![\w.])"
    text, count = re.subn(bound, rf"\g<1>{after}", text)
    if count:
        text = re.sub(rf"(?<![\w/]){name}(?=\.\w)", after, text)
    return text.split("\n") if lines else []
