import importlib
import inspect
import re

import pytest

import elelem

MODULES = ["errors", "events", "steps", "testing", "agentlang"]


def exported(module):
    return {name: getattr(module, name) for name in module.__all__}


@pytest.mark.parametrize("name", MODULES)
def test_a_public_module_lists_all_that_it_offers(name):
    module = importlib.import_module(f"elelem.{name}")
    offered = {
        key
        for key, value in vars(module).items()
        if str(getattr(value, "__module__", "")).startswith("elelem.") and key[0] != "_"
    }
    assert offered <= set(exported(module))


def test_each_public_class_and_function_opens_with_a_sentence_of_its_own():
    values = [v for v in exported(elelem).values() if v.__module__.startswith("elelem.engine.")]
    for name in MODULES:
        values += exported(importlib.import_module(f"elelem.{name}")).values()
    for value in filter(callable, values):
        assert re.match(r"[A-Z`][^\n]+\.( |\n|$)", inspect.cleandoc(value.__doc__ or "")), value
