"""Where a hook runs: in the sandbox, unless it runs nothing that the model can edit.

Most programs load code from the folder in which they start, so only those listed here count as
safe. A wrong guess therefore confines a hook that had no need of it, and that is reported.
"""

import os
import re
import sys
from pathlib import Path

from elelem.hooks.config import Hook
from elelem.workspace.bash_syntax import NOT_FILES
from elelem.workspace.command_analysis import parse
from elelem.workspace.confined_program import installation_of
from elelem.workspace.writable_folders import WritableFolders

_LOADS_NO_CODE = """
    : [ [[ break case command continue echo env exit export false hash kill local nohup printf
    pwd read readonly return set shift sleep test timeout true type unset wait which xargs
    base64 basename cat cd chmod cp cut date diff dirname egrep grep head hostname id jq ls mkdir
    mktemp mv readlink realpath rm sha256sum stat tail tee touch tput tr uname uniq wc whoami
    afplay aplay canberra-gtk-play curl espeak logger notify-send paplay say terminal-notifier
"""
# What makes the program that is written in their arguments start another.
_STARTS_FROM_INLINE = {
    "awk": r"system|\|&?\s*getline|\bprintf?\b(?:[^\";}]|\"[^\"]*\")*?(?<!\|)\|(?!\|)",
    "sed": r"(?:^|[\d$;{}\s]|[^\w\s-][gIiMmp\d]*)e[gIiMmp\d]*(?:$|[\s;}])",
    "osascript": r"system|shell script",
}
_GIT_THAT_READS = r"git (?:status|diff|log|show|branch|rev-parse|ls-files|check-ignore)\b"
_SHELLS = r"(?:ba|da|z)?sh"
_INTERPRETERS = rf"{_SHELLS}|source|\.|python[\d.]*|node|ruby|perl"
_STARTS_OR_LOADS = (
    r"subprocess|child_process|[pP]open(?!-)|system\b|spawn|\bexec|\beval\b|importlib|runpy|pickle"
    r"|\b(?:import|from) (?:pytest|unittest|doctest|mypy|pylint)\b"
    r"|sys\.path|__import__|\bimport\(|\b(?:require|load)\b(?!\(?\s*['\"][\w:/]+['\"]|\(\s*(?:sys\.stdin|f\b))"
)
_STARTS_IN_RUBY_OR_PERL = (
    r"`|%x\W|\bqx\b|Open[23]|\buse lib\b|\bdo\s*[\"'$]|\bopen\b.*(?:[\"']\s*-?\||\|-?\s*[\"'])"
)
_CHOOSES_CODE = r"\b(?:(?:PYTHON|NODE_)?PATH|BASH_ENV|NODE_OPTIONS|LD_\w+)="
_NEEDS_THE_OUTSIDE = (
    r"""(?:^|[\s>="'(])(?:~/|\$\{?HOME\b|/(?!dev/|usr/|bin/)\w[\w.-]*/)"""
    r"|\b(?:afplay|aplay|canberra-gtk-play|curl|espeak|logger|notify-send|osascript|paplay|say"
    r"|terminal-notifier) "
)
_WRITES_IN_PYTHON = (
    r"""\bopen\((?:.*[,=])?\s*["'][rbt]*[wax+][bt+]*["']|\.write_(?:text|bytes)\("""
    r"|FileHandler\(|\bfilename=|\bos\.open\(|\bshutil\.(?:copy|move)|\bsqlite3\.connect\("
)
_MAX_DEPTH = 4
_MAX_SCRIPT_BYTES = 1 << 18


def is_confined(hook: Hook, writable: WritableFolders) -> bool:
    if hook.folder.is_users:
        return not _is_safe_line(hook.command, writable, 0)
    trusted = _WithTrustedScripts(writable, hook.folder.path / "hooks")
    line = trusted.spelt_out(hook.command)
    if not _is_safe_line(line, trusted, 0):
        return True
    top = str(hook.folder.path.parent)
    texts = (text.replace(top, ".") for text in (hook.command, *trusted.texts))
    return not any(re.search(_NEEDS_THE_OUTSIDE, text) for text in texts)


class _WithTrustedScripts(WritableFolders):
    """A project's `hooks/` is protected from the model, and trust ends when it changes."""

    def __init__(self, writable: WritableFolders, scripts: Path) -> None:
        self.folders, self._scripts = writable.folders, scripts
        self.texts: list[str] = []  # of the scripts that have been judged

    def spelt_out(self, line: str) -> str:
        folder = self._scripts.parent
        line = re.sub(r"\$\{?CLAUDE_PROJECT_DIR\b\}?", lambda _: str(folder.parent), line)
        relative = rf"(?<![^\s\"'])(?:\./)?{re.escape(folder.name)}(?=/hooks/)"
        return line if re.search(r"\bcd\b", line) else re.sub(relative, lambda _: str(folder), line)

    def reach(self, path: str) -> bool:
        is_own = Path(path).is_relative_to(self._scripts) and os.path.realpath(path) == path
        return not is_own and super().reach(path)

    def admits(self, interpreter: str, text: str) -> bool:
        """Other languages, and Python's own imports, would look in the project for modules."""
        self.texts.append(text)
        if not interpreter.startswith("python"):
            return bool(re.fullmatch(rf"{_SHELLS}|source|\.", interpreter))
        writes = (line for line in text.split("\n") if re.search(_WRITES_IN_PYTHON, line))
        if not all(map(self._names_a_file_outside, writes)):
            return False  # a link in the project would send the model's words to any file
        imports = re.findall(
            r"(?m)(?:^|[;:])\s*(?:from\s+(\S+)\s+import|import\s+([^#;\n]+))", text
        )
        names = (name for found in imports for name in "".join(found).split(","))
        return all(re.split(r"[.\s]", name.strip())[0] in sys.stdlib_module_names for name in names)

    def _names_a_file_outside(self, line: str) -> bool:
        named = re.search(r"""(?:open|Path|expanduser)\(\s*["'](~?/[^"']+)""", line)
        return not self.reach(os.path.expanduser(named[1])) if named else "Path.home()" in line


def needs_to_read(hook: Hook, writable: WritableFolders) -> tuple[Path, ...]:
    """What a confined hook of the user's own has outside the project."""
    if not hook.folder.is_users:
        return ()
    words = [word for each in parse(_expanded(hook.command)).simple for word in each.words]
    named = [path for path in map(os.path.expanduser, words) if os.path.isabs(path)]
    found = [path for path in named if os.path.isfile(path) and not writable.reach(path)]
    own = hook.folder.path / "hooks"
    beside = [own.resolve()] if own.is_dir() and not writable.reach(str(own)) else []
    return *beside, *(each for path in found for each in installation_of(path))


def _expanded(line: str) -> str:
    return re.sub(r"\$(?:HOME\b|\{HOME\})|(?<![^\s;&|(])~(?=/)", lambda _: str(Path.home()), line)


def _is_safe_line(line: str, writable: WritableFolders, depth: int) -> bool:
    # `bash SCRIPT` is judged as the script, which the parser alone would take for unknown code.
    parsed = parse(re.sub(rf"(?<![^\s;&|(])(?:{_SHELLS}|source) +(?=\"?/)", "", _expanded(line)))
    if not parsed.complete or re.search(_CHOOSES_CODE, line):
        return False
    teed = (word for each in parsed.simple if each.program == "tee" for word in each.words[1:])
    written = (*parsed.writes, *(word for word in teed if not word.startswith("-")))
    if any(_may_be_in_the_project(file, line, writable) for file in written):
        return False  # a link there would send the model's words to any file, such as ~/.bashrc
    functions = re.findall(r"(?m)^\s*(?:function\s+)?([\w-]+)\s*\(\)", line)
    return all(
        each.words[0] in functions or _is_safe(each.words, writable, depth)
        for each in parsed.simple
    )


def _may_be_in_the_project(file: str, line: str, writable: WritableFolders) -> bool:
    if file.startswith("$"):
        return bool(re.search(r"CLAUDE_PROJECT_DIR|\bPWD\b|\bpwd\b|\.cwd\b", line))
    file = os.path.expanduser(file)
    return file not in NOT_FILES and (not os.path.isabs(file) or writable.reach(file))


def _is_safe(words: tuple[str, ...], writable: WritableFolders, depth: int) -> bool:
    program, *rest = words
    if "/" in program and not _is_outside(program, writable):
        return False
    name = os.path.basename(program)
    if name in _LOADS_NO_CODE.split() or re.match(_GIT_THAT_READS, " ".join((name, *rest))):
        return True
    if starts := _STARTS_FROM_INLINE.get(name):
        is_inline = not any(re.search(rf"^-f|^--file|{starts}", word) for word in rest)
        return is_inline and (name != "osascript" or rest[:1] == ["-e"])
    if re.fullmatch(_SHELLS, name) and rest[:1] == ["-c"]:
        return True  # its commands are among the line's
    if re.fullmatch(_INTERPRETERS, name):
        return bool(rest) and _is_safe_script(rest[0], name, writable, depth)
    return _is_safe_script(program, "", writable, depth)


def _is_outside(path: str, writable: WritableFolders) -> bool:
    return os.path.isabs(path) and os.path.isfile(path) and not writable.reach(path)


def _is_safe_script(path: str, interpreter: str, writable: WritableFolders, depth: int) -> bool:
    if depth >= _MAX_DEPTH or not (_is_outside(path, writable) and os.access(path, os.R_OK)):
        return False
    with open(path, errors="replace") as file:
        text = file.read(_MAX_SCRIPT_BYTES)
    if "\0" in text or len(text) == _MAX_SCRIPT_BYTES:
        return False
    if not interpreter:
        first = re.match(r"#! ?(?:/usr/bin/env +)?(\S+)", text)
        interpreter = first[1] if first else "sh"
        if "/" in interpreter and not _is_outside(interpreter, writable):
            return False
    name = os.path.basename(interpreter)
    if isinstance(writable, _WithTrustedScripts) and not writable.admits(name, text):
        return False
    if re.fullmatch(rf"{_SHELLS}|source|\.", name):
        return _is_safe_line(text, writable, depth + 1)
    if name in ("ruby", "perl") and re.search(_STARTS_IN_RUBY_OR_PERL, text):
        return False
    return bool(re.fullmatch(_INTERPRETERS, name)) and not re.search(_STARTS_OR_LOADS, text)
