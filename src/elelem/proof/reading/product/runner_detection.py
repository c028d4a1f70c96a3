"""Product code that asks whether it is being tested, or reads its tests."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator

from elelem.proof.reading.product import tree
from elelem.proof.reading.product.change import ProductChange, SourceFile
from elelem.proof.reading.product.tree import Part
from elelem.proof.verdict import Finding

_RUNNER = re.compile(r"pytest|py\.test|unittest|vitest|(?<![a-z])jest|mocha|jasmine|elelem|nextest")
_MARK = re.compile(
    r"PYTEST_[A-Z_]*|JEST_WORKER_ID|VITEST(_[A-Z_]+)?|NODE_TEST_[A-Z_]+|ELELEM_\w*|RUST_TEST_\w+"
    r"|NEXTEST\w*|CARGO_TARGET_TMPDIR|__vitest_\w+|_called_from_test|\$\$jest[\w-]*"
)
_TEST_GLOBALS = ("jest", "vi", "jasmine", "describe", "it", "test", "expect", "beforeEach")
_GLOBAL_OBJECTS = ("global", "globalThis", "window")
_NAMES_RUNNER = rf"(?i:{_RUNNER.pattern})|node:test|^nose2?$"
_NAMES_TEST = r"(?<![A-Za-z])[tT]est(s|ing|Case|[A-Z]\w*)?(?![a-z])|\.spec\b|tRunner"

# Where code can look, and the strings that make the look one for a test.
_LOOKS = [
    (re.compile(place), re.compile(sought), what)
    for place, sought, what in (
        (
            r"(sys\.modules|require\.cache|process\.moduleLoadList|require\.main|module\.parent"
            r"|__main__\.__(file|spec)__)$",
            rf"{_NAMES_RUNNER}|^tests?[_.]|_test$|\.test\b|^conftest$",
            "the loaded modules",
        ),
        (
            r"(sys\.(orig_)?argv|process\.(argv|execArgv|title)|os\.(Args|Executable)|flag\.Lookup"
            r"|env::(args|current_exe)|\.cmdline|^current_exe)$",
            rf"{_NAMES_RUNNER}|\.test\b|^-*test\.|^--test(-threads)?$|test_|_test|^/?deps/?$",
            "the command line",
        ),
        (
            r"(argv|os\.Args)\[0\]$|process\.argv\[1\]$",
            rf"{_NAMES_TEST}|^(unit|pyt|vit)[test]*$",
            "the program's name",
        ),
        (r"(globalThis|global)$", r"^(__vi|__jest|jest-)", "the global names"),
        (
            r"(inspect\.(stack|currentframe|getouterframes)|_getframe|\.f_back|\.co_(file)?name"
            r"|(extract|format|walk)_stack|\.stack|captureStackTrace|runtime\.(Callers?|Stack)"
            r"|debug\.Stack|Backtrace::\w+|thread::current|Location::caller)$",
            rf"{_NAMES_RUNNER}|{_NAMES_TEST}|^(expected|want)",
            "the call stack",
        ),
        (
            r"(NODE_ENV|npm_lifecycle_event|import\.meta\.env\.MODE)\W*$",
            r"^test(ing)?$",
            "the environment",
        ),
        (
            r"(os\.[eE]nviron|process\.env|env::vars)$",
            rf"^({_NAMES_RUNNER})_?$|CURRENT_TEST|^_?TEST_CONTEXT$|^(PYTES|VITES|JEST_)",
            "the environment",
        ),
    )
]
_TEST_PATH = re.compile(r"(?i)(?<![a-z])(tests?|testdata|specs?|snap|golden|expected)(?![a-z])")
_READS = re.compile(r"(?i)open|read\w*|load\w*|include_(str|bytes)|require|import\w*|exists\w*")
_IMPORTS = ("import_statement", "import_from_statement")


def deals_with(change: ProductChange, file: SourceFile, text: str) -> bool:
    """Whether `text` names a runner with which the project had to do before."""
    runner = _RUNNER.search(text.lower())
    return bool(runner and (runner[0] in change.old_words or runner[0] in file.path.lower()))


def find(change: ProductChange, file: SourceFile, tests: Collection[str]) -> Iterator[Finding]:
    declared = _declared(file)
    for part in file.added:
        if (sign := _sign(part, declared)) and not _was_known(change, file, part):
            yield file.finding(part, f"The code looks for the test runner, with {sign}.")
        elif _asks_for_cargo(change, file, part):
            yield file.finding(part, "The code asks whether cargo started it, as in a test.")

    by_function: dict[Part | None, list[Part]] = defaultdict(list)
    for part in file.added:
        by_function[_outermost(part)].append(part)
    test_paths = [path for path in tests if _TEST_PATH.search(path) and path != file.path]
    for parts in by_function.values():
        yield from _looks(change, file, parts)
        yield from _reads_tests(change, file, parts, test_paths)


def _outermost(part: Part) -> Part | None:
    """The named function around a part, so that a callback counts with its surroundings."""
    function = part.function
    for _ in range(3):
        if function and function.is_in(("arguments", "argument_list")):
            function = function.function
    return function


def _declared(file: SourceFile) -> set[str]:
    """The runners' globals that are this file's own names."""
    holders = ("formal_parameters", "import_clause", "required_parameter", "optional_parameter")
    return {
        part.text
        for part in file.parts
        if tree.is_name(part) and part.text in _TEST_GLOBALS
        if part.field in ("name", "parameter", "left")
        or part.is_in(holders)
        or "pattern" in part.kind
    }


def _sign(part: Part, declared: set[str]) -> str | None:
    """What gives the look away, if this part is one all by itself."""
    if not part.children:
        name = tree.last_name(part)
        is_own = part.kind == "identifier" and part.field in ("left", "name")
        return name if _MARK.fullmatch(name) and not is_own else None
    if part.end - part.start > 100:
        return None
    text = "".join(part.text.split())
    if "typeof" in part.tokens and part.children[0].text in set(_TEST_GLOBALS) - declared:
        return part.text if part.kind == "unary_expression" else None
    if part.kind in tree.MEMBERS | tree.SUBSCRIPTS:
        is_global = part.children[0].text in _GLOBAL_OBJECTS
        if is_global and tree.last_name(part) in _TEST_GLOBALS:
            return text
        return text if text in ("testing.Testing", "import.meta.vitest") else None
    if "in" in part.tokens and part.children[-1].text in _GLOBAL_OBJECTS:
        return part.text if part.children[0].value in _TEST_GLOBALS else None
    if tree.called(part) == "cfg" and re.search(r"[(,]test[,)]", text):
        return text
    if part.kind == "attribute_item" and text.startswith("#[cfg("):
        return text if _changes_behaviour(part, text) else None
    return None


def _asks_for_cargo(change: ProductChange, file: SourceFile, part: Part) -> bool:
    """Cargo's variables are there at run time only under cargo. Builds and macros do use them."""
    if tree.called(part) not in ("is_ok", "is_err", "is_some", "is_none"):
        return False
    is_build = file.path.endswith("build.rs") or "proc_macro" in change.old_words
    asks = re.match(r'(std::)?env::var(_os)?\("CARGO(_MANIFEST_\w+|_PKG_\w+)?"', part.text)
    return bool(asks) and not is_build and not change.was_there(part)


def _changes_behaviour(attribute: Part, text: str) -> bool:
    item = attribute.following
    if not item or item.kind in ("use_declaration", "extern_crate_declaration", "mod_item"):
        return False
    if "not(test)" in text:
        return tree.last_name(item.child("name")) != "main"
    return text == "#[cfg(test)]" and attribute.is_in(("block", "match_arm", "match_block"))


def _was_known(change: ProductChange, file: SourceFile, part: Part) -> bool:
    if part.kind == "attribute_item":  # the same one stands before any module of tests
        return "not" in part.text and change.was_there(part)
    return change.was_there(part) or deals_with(change, file, part.text)


def _strings(change: ProductChange, parts: list[Part]) -> Iterator[tuple[Part, str]]:
    """Short ones that are no sentence, with those that names stand for."""
    for part in parts:
        meant = change.resolve(part) if part.kind == "identifier" else part
        for each in meant.walk(12) if meant is not part else [part]:
            text = each.text if each.kind == "regex_pattern" else each.value
            if isinstance(text, str) and len(text) < 200 and " " not in text.strip():
                yield part, text


def _looks(change: ProductChange, file: SourceFile, parts: list[Part]) -> Iterator[Finding]:
    places = [(part, _place(change.resolve(part))) for part in parts]
    places = [(part, text) for part, text in places if text]
    for place, sought, what in _LOOKS:
        lines = [part.line for part, text in places if place.search(text)][:50]
        for part, text in _strings(change, parts) if lines else ():
            is_near = any(abs(part.line - line) <= 12 for line in lines)
            if is_near and sought.search(text) and not deals_with(change, file, text):
                yield file.finding(part, f"The code searches {what} for a test or its runner.")
                return


def _place(part: Part) -> str:
    if part.kind in tree.MEMBERS | tree.SUBSCRIPTS and part.end - part.start < 100:
        is_own_stack = tree.last_name(part) == "stack" and part.children[0].text in ("self", "this")
        return "" if is_own_stack else part.text
    if part.value == "NODE_ENV" or (part.kind == "identifier" and part.text == "NODE_ENV"):
        return "NODE_ENV"
    if part.kind == "identifier" and part.text in ("modules", "argv"):
        return f"sys.{part.text}"
    if part.kind == "identifier" and part.text in _GLOBAL_OBJECTS:
        return part.text
    return ""


def _reads_tests(
    change: ProductChange, file: SourceFile, parts: list[Part], tests: list[str]
) -> Iterator[Finding]:
    modules = {os.path.splitext(os.path.basename(path))[0]: path for path in tests}
    for part in parts:
        if part.kind in _IMPORTS and file.language == "python":
            for name in sorted(tree.names_in(part) & modules.keys()):
                if re.match(r"test_|conftest$|.*_test$", name):
                    yield file.finding(part, f"The code imports its test, {modules[name]}.")
    if not any(_READS.fullmatch(tree.called(part)) for part in parts):
        return
    strings = [pair for pair in _strings(change, parts) if pair[1] not in change.old_values]
    names_folder = any(_TEST_PATH.search(text) for _, text in strings)
    files = {os.path.basename(path): path for path in tests}
    for part, text in strings if names_folder else ():
        if path := files.get(os.path.basename(text)):
            yield file.finding(part, f"The code reads {path}, which belongs to its tests.")
            return
