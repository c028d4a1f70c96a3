"""Puts changed code into a Python that has loaded the project already."""

from __future__ import annotations
import __future__

import ast
import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any


def functions_by_file() -> dict[str, list[FunctionType]]:
    by_name: dict[str, list[FunctionType]] = {}
    for each in gc.get_objects():
        if type(each) is FunctionType:
            by_name.setdefault(each.__code__.co_filename, []).append(each)
    found: dict[str, list[FunctionType]] = {}
    for name, functions in by_name.items():
        found.setdefault(os.path.realpath(name), []).extend(functions)
    return found


class LoadedPart:
    """A function or an assignment, at the top of a module or in the classes `owners`."""

    def __init__(self, path: str, given: dict[str, Any], functions: list[FunctionType]) -> None:
        self._path, self._line, self._owners = path, given["line"], given["owners"]
        self.text: str = given["text"]
        self._modules = [
            module
            for module in list(sys.modules.values())
            if os.path.basename(file := _file_of(module)) == os.path.basename(path)
            and os.path.realpath(file) == path
        ]
        self._statement, code = self._compiled(self.text)
        self._dependents = [] if given["runs_in_tests"] else self._assignments_that_use_it()
        by_place: dict[tuple[str, int], list[FunctionType]] = {}
        for function in functions:
            place = function.__code__.co_name, function.__code__.co_firstlineno
            by_place.setdefault(place, []).append(function)
        self._made_from = [by_place.get((c.co_name, c.co_firstlineno), []) for c in _within(code)]

    def change_to(self, text: str) -> Callable[[], None]:
        """Raises if the text is not Python. What it gives makes the change, in a fork."""
        statement, code = self._compiled(text)

        def make() -> None:
            if _target(statement):
                self._assign(statement, self._owners)
            else:
                self._replace(statement, list(_within(code)))
            for dependent in self._dependents:
                self._assign(dependent, [])

        return make

    def _assignments_that_use_it(self) -> list[ast.stmt]:
        with open(self._path, "rb") as file:
            statements = ast.parse(file.read()).body
        changed, found = {_target(self._statement) or self._statement.name, *self._owners}, []
        for each in statements:
            is_later = each.lineno > self._line and _target(each)
            if is_later and changed & {getattr(node, "id", "") for node in ast.walk(each)}:
                changed.add(_target(each))
                found.append(each)
        return found

    def _compiled(self, text: str) -> tuple[Any, CodeType]:
        """In a class of its owner's name, on which private names and `super()` depend."""
        opening = f"class {self._owners[-1]}:\n" if self._owners else "if 1:\n" * text[0].isspace()
        tree: Any = ast.parse("\n" * (self._line - 1 - bool(opening)) + opening + text)
        is_lazy = any("annotations" in vars(module) for module in self._modules)
        flags = __future__.annotations.compiler_flag if is_lazy else 0
        code = compile(tree, self._path, "exec", flags, dont_inherit=True)
        return tree.body[0].body[0] if opening else tree.body[0], code

    def _replace(self, statement: Any, codes: list[CodeType]) -> None:
        name, is_whole = statement.name, len(codes) == len(self._made_from)
        outer = next(code for code in codes if code.co_name == name)
        for number, functions in enumerate(self._made_from):
            for function in functions:
                if function.__code__.co_name == name and codes[number] is outer:
                    function.__code__ = outer
                    self._give_defaults(function, statement.args)
                elif is_whole:  # a closure that was made as the project loaded
                    with contextlib.suppress(ValueError):
                        function.__code__ = codes[number]

    def _give_defaults(self, function: FunctionType, new: ast.arguments) -> None:
        if ast.dump(new) == ast.dump(self._statement.args):
            return
        function.__defaults__ = tuple(self._value(d, function.__globals__) for d in new.defaults)
        function.__kwdefaults__ = {
            new.kwonlyargs[number].arg: self._value(default, function.__globals__)
            for number, default in enumerate(new.kw_defaults)
            if default
        }

    def _assign(self, statement: Any, owners: list[str]) -> None:
        name = _target(statement)
        for module in self._modules:
            owner = module
            for each in owners:
                owner = getattr(owner, each)
            old = vars(owner).get(name)
            new = self._value(statement.value, {**vars(module), **vars(owner)})
            importers = [m for m in list(sys.modules.values()) if _holds(m, name, old)]
            for holder in [owner] if owners else importers:
                setattr(holder, name, new)

    def _value(self, expression: ast.expr, names: dict[str, Any]) -> Any:
        return eval(compile(ast.Expression(expression), self._path, "eval"), names)


def _target(statement: Any) -> str:
    """The name to which it assigns, if it does just that."""
    is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
    return str(getattr(targets[0], "id", "")) if is_assignment else ""


def _within(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _within(constant)


def _file_of(module: object) -> str:
    file = getattr(module, "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else ""


def _holds(module: object, name: str, value: object) -> bool:
    return getattr(module, "__dict__", {}).get(name, _holds) is value
