"""docs/reference.md, the modules' `__all__`s and the rest of the manual agree."""

import ast
import re
from importlib import import_module

import pytest

from support.docs import ROOT, blocks
from support.reference import reference

PAGE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
ENTRY = r"(?m)^ *- `(?:class |async |with )*([\w.]+).*\\\n +(.*)$"


def sections():
    """Each module's entries on the page, as (name, sentence)."""
    _, *parts = re.split(r"(?m)^## `(.*)`$", PAGE)
    return {
        module: re.findall(ENTRY, text)
        for module, text in zip(parts[::2], parts[1::2], strict=True)
    }


def test_the_page_is_current():
    assert reference.page() == PAGE, "run scripts/reference"


@pytest.mark.parametrize("name", reference.MODULES)
def test_the_page_lists_exactly_the_exports(name):
    module, listed = import_module(name), [entry for entry, _ in sections()[name]]
    assert sorted(entry for entry in listed if "." not in entry) == sorted(module.__all__)
    for entry in listed:
        owner, _, member = entry.partition(".")
        exported = getattr(module, owner)
        assert not member or hasattr(exported, member), entry


def test_every_entry_has_a_sentence():
    entries = [entry for section in sections().values() for entry in section]
    assert len(entries) == len(re.findall(r"(?m)^ *- ", PAGE))
    for name, sentence in entries:
        assert len(sentence.split()) >= 3 and sentence.endswith("."), name
        assert sentence.count("`") % 2 == 0, name


@pytest.mark.parametrize("docstring", [None, "", "A tool.", "Stops short of its end"])
def test_a_name_without_a_sentence_is_refused(docstring):
    with pytest.raises(SystemExit, match="Tool needs a docstring"):
        reference.first_sentence("Tool", docstring)


def test_the_scripts_tables_name_only_exports():
    exported = {name for module in reference.MODULES for name in reference.exports(module)}
    assert {*reference.MEMBERS, *reference.HANDED_OUT} <= exported


def test_the_manuals_examples_import_only_exports():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    examples = [ast.parse(code) for page in pages for code in blocks(page)]
    imported = {
        (node.module, alias.name)
        for example in examples
        for node in ast.walk(example)
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "elelem"
        for alias in node.names
    }
    exported = {
        (module, name) for module in reference.MODULES for name in reference.exports(module)
    }
    assert imported and imported <= exported, imported - exported
