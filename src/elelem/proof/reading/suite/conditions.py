"""What an assertion asks for, in one form for every library's way of saying it.

A condition is an operator term. Its text is the relation: `==`, `!=`, `<`, `<=`, `in`, `not in`,
`true`, `false`, `or`, `close` (the last operand is the tolerance), `raises` (the code, the type,
the message), `helper` (a call of an assertion that is not known here), or a matcher's own name.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from elelem.proof.reading.suite.terms import FALSE, NOTHING, NULL, TRUE, Term, operation, words
from elelem.proof.reading.syntax import SourceLanguage

_OPPOSITES = {"==": "!=", "<": ">=", "<=": ">", "in": "not in", "is": "is not", "true": "false"}
_OPPOSITES |= {opposite: relation for relation, opposite in _OPPOSITES.items()}
_UNDEFINED = Term("constant", "undefined")

# Assertions and matchers go by their name in lower case, less `assert`, `to`, `be` and `not`.
_BINARY = {
    name: relation
    for relation, names in {
        "==": """equal equals eq eql is strictequal deepequal deepstrictequal same strictsame
            dictequal listequal tupleequal setequal sequenceequal multilineequal equalvalues
            exactly arrayequal""",
        "!=": "ne isnot",
        "<": "less lessthan below lt",
        "<=": "lessequal lessorequal lessthanorequal most lte",
        ">": "greater greaterthan above gt",
        ">=": "greaterequal greaterorequal greaterthanorequal least gte",
        "in": "in oneof",
        "contains": "contain contains include includes containequal containeql",
        "isinstance": "isinstance instanceof",
        "matches": "match matches regex regexpmatches",
        "length": "havelength length lengthof len",
    }.items()
    for name in names.split()
}
_UNARY = {
    name: (relation, *value)
    for (relation, *value), names in [
        (("true",), "true truthy ok istrue isok"),
        (("false",), "false falsy isfalse"),
        (("==", NULL), "isnone null nil isnull noerror iferror"),
        (("!=", NULL), "isnotnone exist error"),
        (("==", _UNDEFINED), "undefined isundefined"),
        (("!=", _UNDEFINED), "defined isdefined"),
    ]
    for name in names.split()
}
_RAISES = words(
    """raises raisesregex raisesregexp throw throws throwerror throwsasync rejects warns warnsregex
    panics deprecatedcall"""
)
_CLOSE = words("almostequal almostequals closeto indelta inepsilon allclose isclose approximately")
_CHAI_PROPERTIES = words("true false null undefined ok exist empty NaN called calledOnce")
_ASSERTING = re.compile(r"_*(debug_)?(assert|check|verify|expect|ensure|should)", re.IGNORECASE)
_OF_MOCKS = re.compile(r"assert_(not_)?(called|awaited|any_|has_calls)")
_ENDS = ("done", "cb")
_PRIMITIVES = words("function string number boolean object")
_OWNERS = words("assert require t assert_")
_QUIET_MACROS = words(
    "print! println! eprint! eprintln! dbg! write! writeln! format! debug! info! warn! trace!"
)
_FAILURES = words("Error Errorf Fatal Fatalf Fail FailNow")
_SYSTEM = words("os ioutil io filepath exec")
_LOOKS = words("Stat Lstat Run")  # these may well look at what the code did
_EQUALITIES = words("DeepEqual Equal isDeepStrictEqual")
_CONTAINMENTS = words("Contains contains includes")


def conditions(term: Term, language: SourceLanguage | None, holds: bool = True) -> list[Term]:
    """What must all be so for the expression to be true, or with `holds` off, to be false."""
    if term.is_operator("not"):
        return conditions(term.parts[0], language, not holds)
    if term.is_operator("and" if holds else "or"):
        return [found for part in term.parts for found in conditions(part, language, holds)]
    if term.is_operator("and", "or"):
        either = (operation("and", *conditions(part, language, holds)) for part in term.parts)
        return [operation("or", *either)]
    if term.kind == "operator" and term.text in _OPPOSITES and len(term.parts) == 2:
        left, right = term.parts
        if term.text == "==" and language != "javascript" and right.key in (TRUE.key, FALSE.key):
            return conditions(left, language, holds == (right.key == TRUE.key))
        return [_related(term.text, term.parts, holds)]
    if term.is_operator("instanceof"):
        return [_related("isinstance", term.parts, holds)]
    name, arguments = term.callee, term.arguments
    if name == "isinstance" or (name in _EQUALITIES and len(arguments) == 2):
        return [_related("isinstance" if name == "isinstance" else "==", arguments, holds)]
    if name in _CONTAINMENTS and len(operands := [*term.parts[0].parts, *arguments]) >= 2:
        return [_related("contains", operands[-2:], holds)]
    if name in ("isclose", "allclose") and len(arguments) >= 2 and holds:
        return [_close(name, term, arguments)]
    return [operation("true" if holds else "false", term)]


def asserted(term: Term, language: SourceLanguage | None) -> list[Term] | None:
    """The conditions of a call that is an assertion, and None for any other."""
    if language == "javascript" and (found := _matcher(term)) is not None:
        return found
    if term.kind != "call":
        return None
    *owners, name = term.path()
    arguments = term.arguments
    if owners == ["console"]:
        return None  # `console.assert` only prints
    if _OF_MOCKS.match(name) and term.parts[0].parts:
        return [operation(name, term.parts[0].parts[0], *term.parts[1:])]
    takes_t = language == "go" and bool(arguments) and arguments[0].text in ("t", "tb")
    if language == "go":
        owned = takes_t and not _OWNERS.isdisjoint(owners)
        arguments = arguments[1:] if takes_t else arguments
    else:
        owned = bool(owners) and owners[0] in _OWNERS and language == "javascript"
    short = re.sub(r"^(debug)?assert|!$", "", name.lower().replace("_", ""))
    named = "assert" in name.lower() or (name in ("strictEqual", "deepStrictEqual") and not owners)
    if (owned or named or (short in _RAISES and owners in ([], ["pytest"]))) and arguments:
        if short in _RAISES:
            return [_raises(term, arguments, language)]
        if (found := _known(short or "true", term, arguments, language)) is not None:
            return found
    is_macro = name.endswith("!") and name not in _QUIET_MACROS and len(arguments) > 1
    if is_macro or takes_t or (_ASSERTING.match(name) and name != "expect") or "assert" in owners:
        only_types = bool(arguments) and all(a.key in (TRUE.key, FALSE.key) for a in arguments)
        if name == "expectTypeOf" or (only_types and language == "javascript"):
            return []
        kept = (part for part in term.parts if (part.kind, part.text) != ("keyword", "msg"))
        return [operation("helper", term.with_parts(kept))]
    return None


def raised_in(context: Term, body: Term) -> Term | None:
    """The condition of `with pytest.raises(...)` and its like."""
    short = context.callee.lower().replace("_", "").removeprefix("assert")
    if short not in _RAISES:
        return None
    kind, message, *_ = [*context.arguments, NOTHING, NOTHING]
    return operation("raises", last_step(body), kind, context.keyword("match") or message)


def last_step(code: Term) -> Term:
    """The statement of a block or a function that is meant to raise."""
    while code.kind in ("function", "block", "return", "await", "assign") and code.parts:
        code = code.parts[-1]
    return code.parts[0] if code.kind == "assert" else code


def is_setup_check(condition: Term) -> bool:
    """Go's `if err != nil` after a call to the system, which is about no code of the project."""
    if not condition.is_operator("==") or condition.parts[1].key != NULL.key:
        return False
    error = condition.parts[0]
    call = error.parts[0] if error.kind == "item" else error
    return call.callee[:1].isupper() and call.callee not in _LOOKS and call.path()[0] in _SYSTEM


def is_failure(statement: Term) -> bool:
    """Whether the statement makes the test fail outright."""
    if statement.kind == "assert":
        return statement.parts[0].key == FALSE.key or statement.parts[0].text == "0"
    if statement.kind == "throw":
        raised = statement.parts[0].path()[-1] if statement.parts else ""
        return raised in ("AssertionError", "SystemExit")
    if statement.kind != "call":
        return False
    *owners, name = statement.path()
    if name in ("exit", "Exit", "_exit", "quit"):
        return any(argument.text not in ("0", "null") for argument in statement.arguments)
    if name in _FAILURES:
        return bool(owners) and owners[0] not in ("fmt", "errors", "http", "err")
    return name in ("fail", "panic", "panic!", "unreachable!", "unreachable")


def _known(
    name: str, call: Term, arguments: Sequence[Term], language: SourceLanguage | None
) -> list[Term] | None:
    holds = True
    if (plain := re.sub(r"^(doesnot|not)", "", name)) != name:
        name, holds = plain, False
    if name in _UNARY:
        relation, *value = _UNARY[name]
        if constants := [each for each in value if isinstance(each, Term)]:
            return [_related(str(relation), [arguments[0], *constants], holds)]
        return conditions(arguments[0], language, holds == (relation == "true"))
    if len(arguments) < 2:
        return None
    if name in _CLOSE and holds:
        return [_close(name, call, arguments)]
    if name not in _BINARY:
        return None
    if _BINARY[name] == "==" and name != "is":
        return conditions(operation("==", *arguments[:2]), language, holds)
    return [_related(_BINARY[name], arguments[:2], holds)]


def _related(relation: str, operands: Sequence[Term], holds: bool = True) -> Term:
    if relation == "contains":
        relation, operands = "in", operands[::-1]
    if relation == "length":
        relation, operands = "==", [Term("member", "length", operands[:1]), operands[1]]
    if not holds:
        relation = _OPPOSITES.get(relation, f"not {relation}")
    if relation in (">", ">="):
        relation, operands = relation.replace(">", "<"), operands[::-1]
    relation = {"is": "==", "is not": "!="}.get(relation, relation)
    for approximate, other in (operands, operands[::-1]) if relation == "==" else ():
        if approximate.callee == "approx" and approximate.arguments:
            return _close("approx", approximate, [other, *approximate.arguments])
    return operation(relation, *operands)


def _close(name: str, call: Term, arguments: Sequence[Term]) -> Term:
    """The tolerance stays a term, for it may be a variable. `digits` count decimal places."""
    given = [part for part in call.parts if part.kind == "keyword" and part.text != "msg"]
    by_digits = name in ("almostequal", "almostequals", "closeto")
    if len(arguments) > 2 and arguments[2].kind != "string":
        third = "digits" if by_digits else "rel" if name in ("approx", "allclose") else "abs"
        given.append(Term("keyword", third, [arguments[2]]))
    if not given:
        default = ("digits", "2" if name == "closeto" else "7") if by_digits else ("rel", "1e-06")
        given = [Term("keyword", default[0], [Term("number", default[1])])]
    return operation("close", *arguments[:2], Term("tolerance", "", given))


def _raises(call: Term, arguments: Sequence[Term], language: SourceLanguage | None) -> Term:
    if language != "python":
        return _thrown(arguments[0], arguments[1:2])
    kind, *rest = arguments
    message = rest.pop(0) if "regex" in call.callee.lower() and rest else NOTHING
    keywords = [part for part in call.parts if part.kind == "keyword"]
    if rest and rest[0].kind == "function":
        return operation("raises", last_step(rest[0]), kind, message)
    code = Term("call", "", [*rest, *keywords]) if rest else NOTHING
    return operation("raises", code, kind, message)


def _thrown(code: Term, expected: Sequence[Term]) -> Term:
    if expected and expected[0].kind in ("name", "member"):
        return operation("raises", last_step(code), expected[0], NOTHING)
    return operation("raises", last_step(code), NOTHING, expected[0] if expected else NOTHING)


def _matcher(term: Term) -> list[Term] | None:
    """`expect(a).not.toBe(b)`, `a.should.equal(b)`, and `request(app).get("/").expect(200)`."""
    if term.kind not in ("call", "member"):
        return None
    path = term.path()
    if "expect" in path[1:] and term.kind == "call":
        return _expected_of_response(term)
    if path[0] != "expect" and "should" not in path:
        return None
    if term.kind == "member" and term.text not in _CHAI_PROPERTIES:
        return None
    link, chain = term.parts[0] if term.kind == "call" else term, []
    while link.parts and link.text != "should" and link.callee not in ("expect", "soft"):
        chain += [link.text] if link.kind == "member" else []
        link = link.parts[0]
    subject = link.parts[:1] if link.text == "should" else link.arguments[:1]
    if not subject or not chain:
        return None
    arguments = [*subject, *(term.arguments if term.kind == "call" else ())]
    name = re.sub(r"^to(Be)?", "", chain[0]).lower() or "is"
    holds = "not" not in chain
    if holds and (name in _RAISES or "rejects" in chain or name.startswith("throwerror")):
        return [_thrown(arguments[0], arguments[1:])]
    if name in ("typeof", "a", "an") and len(arguments) == 2:
        name, arguments = "is", [operation("typeof", arguments[0]), arguments[1]]
    elif name in _PRIMITIVES and len(arguments) == 1:
        name, arguments = "is", [operation("typeof", arguments[0]), Term("string", name)]
    elif name in ("true", "false"):
        name, arguments = "is", [arguments[0], Term("constant", name)]
    known = _known(name if holds else f"not{name}", term, arguments, "javascript")
    return known or [operation(name if holds else f"not {name}", *arguments)]


def _expected_of_response(chain: Term) -> list[Term]:
    expected: list[Sequence[Term]] = []

    def request(link: Term) -> Term:
        if link.kind != "call" or link.parts[0].kind != "member":
            return link
        inner = request(link.parts[0].parts[0])
        if link.callee == "expect":
            values = [a for a in link.arguments if a.kind != "function" and a.text not in _ENDS]
            has_status = bool(values) and values[0].kind == "number"
            expected.extend([[value] for value in values] if has_status else [values])
        if link.callee in ("expect", "end", "then"):
            return inner
        return link.with_parts([link.parts[0].with_parts([inner]), *link.parts[1:]])

    sent = request(chain)
    return [operation("answers", sent, *values) for values in expected if values]
