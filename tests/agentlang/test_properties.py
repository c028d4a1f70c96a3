"""Generated programs. The generator is careless about scope, so that the checker must judge."""

import random
import re
import zlib

import pytest

from elelem.agentlang import ExecutionError, ProgramError, loads
from support.agentlang import CASES

FITS = {
    "Number": lambda v: type(v) in (int, float),
    "String": lambda v: type(v) is str,
    "Bool": lambda v: type(v) is bool,
    "Size": lambda v: v in ("small", "large"),
    "Maybe": lambda v: v is None or FITS["Number"](v),
    "Numbers": lambda v: type(v) is list and all(map(FITS["Number"], v)),
    "Point": lambda v: type(v) is dict and FITS["Number"](v.get("x")),
    "Label": lambda v: FITS["Point"](v) and type(v.get("s")) is str,
}
LITERALS = {
    "Number": ["1", "2.50", "007", "0.0000001", "100000000000000000000.0"],
    "String": ['"a"', r'"q\"\\\n\u00e9\0\u2028"', '"-- b"', '"small"'],
    "Bool": ["true", "false"],
    "Size": ['"small"', '"large"'],
    "Maybe": ["null", "3"],
    "Numbers": ["[]", "[1, 2]"],
    "Point": ["{x: 1}", "{x: 2, s: true}"],
    "Label": ['{s: "l", x: 3}'],
}
DECLARATIONS = """
enum Size { small, large };
type Maybe = Option[Number]; type Numbers = List[Number];
type Point = Obj{x: Number}; type Label = Obj{x: Number, s: String};
agent bot { tools: [] }
task coin() -> Bool {}
pipeline twice(v: Number) -> Number { let v = pass_Number(v + v); return v; }
""" + "".join(f"task pass_{name}(v: {name}) -> {name} {{}}\n" for name in FITS)


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.result = self.random.choice(list(FITS))
        self.fresh = (f"v{n}" for n in range(10**6))

    def pipeline(self):
        scope = {"a": "Number", "b": "Label", "c": "String"}
        body = self.statements(scope, depth=0, looping=False)
        returned = self.value(self.result, scope)
        head = f"pipeline main(a: Number, b: Label, c: String) -> {self.result}"
        return f"{head} {{\n{body}\nreturn {returned};\n}}"

    def value(self, wanted, scope, depth=0):
        options = [name for name, type in scope.items() if type == wanted] * 4
        fields = {"Number": (".x", "Point", "Label"), "String": (".s", "Label")}.get(wanted, ())
        options += [name + fields[0] for name, type in scope.items() if type in fields[1:]] * 3
        options.append(self.random.choice(LITERALS[wanted]))
        if depth < 2 and wanted in ("Number", "String", "Bool") and self.random.random() < 0.4:
            operand = self.random.choice(["Bool", "Number"]) if wanted == "Bool" else wanted
            sign = self.random.choice(["==", "!="]) if wanted == "Bool" else "+"
            left, right = (self.value(operand, scope, depth + 1) for _ in "lr")
            return f"({left} {sign} {right})"
        return self.random.choice(options)

    def call(self, type, scope):
        value = self.value(type, scope)
        if type == "Number" and self.random.random() < 0.2:
            return f"twice({value})"
        clause = self.random.choice(["", "", " by bot", f" on_fail use {self.value(type, scope)}"])
        return f"pass_{type}({value}){clause}"

    def statements(self, scope, depth, looping):
        count = self.random.randint(1, 3)
        return "\n".join(self.statement(scope, depth, looping) for _ in range(count))

    def statement(self, scope, depth, looping):
        def block(looping=looping, **bound):
            return f"{{\n{self.statements(scope | bound, depth + 1, looping)}\n}}"

        pick = self.random.choice
        kinds = ["let"] * 4 + ["detour"] * 2 + ["assert", "parallel", "map"]
        kinds += ["if", "if let", "while", "while", "try", "try"] * (depth < 3)
        kinds += ["jump"] * 2 * looping + ["return"] * (depth > 0)
        name, type = pick("abc"), pick(list(FITS))
        match pick(kinds):
            case "let":
                type = pick([type, scope[name], scope[name]])
                text, scope[name] = f"let {name} = {self.call(type, scope)};", type
                return text
            case "detour":  # another type for a while, which only a jump or failure can reveal
                away = f"let {name} = {self.call(type, scope)};"
                between = self.statement(scope | {name: type}, depth + 1, looping)
                back = f"let {name} = pass_{scope[name]}({pick(LITERALS[scope[name]])});"
                return f"{away}\n{between}\n{back}"
            case "assert":
                return f'assert {self.value("Bool", scope)} != false, "no";'
            case "parallel":
                lets = (f"let {next(self.fresh)} = {self.call(type, scope)};" for _ in "ab")
                return f"parallel max_concurrency 1 {{ {' '.join(lets)} }} join;"
            case "map":
                items, call = (
                    self.value("Numbers", scope),
                    self.call("Number", scope | {name: "Number"}),
                )
                scope[target := next(self.fresh)] = "Numbers"
                return f"let {target} = parallel map {name} in {items} max_concurrency 1 {call};"
            case "if":
                return f"let flip = coin(); if flip {block()} else {block()}"
            case "if let":
                option, inner = next(self.fresh), next(self.fresh)
                unwrap = f"if let {inner} = {option} {block(**{inner: 'Number'})}"
                return f"let {option} = {self.call('Maybe', scope)}; {unwrap}"
            case "while":
                body = self.statements(dict(scope), depth + 1, True)
                return f"while true {{ let stop = coin(); if stop {{ break; }}\n{body}\n}}"
            case "try":
                return f"try {block()} catch {name} {block(**{name: 'String'})}"
            case "jump":
                return f"let flip = coin(); if flip {{ {pick(['break', 'continue'])}; }}"
        return f"return {self.value(self.result, scope)};"


def behaviour(program, seed):
    """The calls made and how the run ended, with handlers that keep their contracts."""
    calls = []

    def luck():
        return zlib.crc32(f"{seed} {len(calls)}".encode()) % 100

    def coin(args, agent):
        calls.append("coin")
        return luck() < 35 or len(calls) > 200

    def passing(type):
        def handle(args, agent):
            calls.append((type, args["v"], agent))
            if luck() < 8:
                raise OSError("bad luck")
            return args["v"] if FITS[type](args["v"]) else LookupError

        return handle

    handlers = {"coin": coin} | {f"pass_{type}": passing(type) for type in FITS}
    try:
        return (
            calls,
            program.run("main", {"a": 1, "b": {"x": 2, "s": "t"}, "c": "u"}, handlers),
            None,
        )
    except ExecutionError as error:
        return calls, None, str(error)


@pytest.fixture(scope="module")
def accepted():
    programs, unsound = [], 0
    for seed in range(900):
        generator = Generator(seed)
        try:
            programs.append((loads(DECLARATIONS + generator.pipeline()), generator.result))
        except ProgramError as error:
            assert {problem.phase for problem in error.diagnostics} == {"check"}
            unsound += "may have another type" in str(error)
    assert len(programs) > 300 and unsound > 20, "the generator no longer probes the checker"
    return programs


def test_a_checked_program_never_meets_a_value_of_the_wrong_type(accepted):
    for program, result_type in accepted:
        for seed in range(4):
            calls, result, error = behaviour(program, seed)
            assert all(FITS[call[0]](call[1]) for call in calls if call != "coin"), program.text
            if error is None:
                assert FITS[result_type](result), program.text
            else:
                assert error.endswith(("bad luck", "Assertion failed: no")), program.text


@pytest.mark.slow
def test_a_lowered_program_behaves_the_same(accepted):
    for program, _ in accepted:
        lowered = loads(DECLARATIONS + program.lowered("main"))
        assert repr(behaviour(lowered, 0)) == repr(behaviour(program, 0)), program.text
        assert lowered.lowered("main") == program.lowered("main")


def test_damaged_programs_give_located_errors_and_nothing_else():
    chance = random.Random(0)
    texts = [(folder / "program.agent").read_text() for folder in CASES]
    texts += [DECLARATIONS + Generator(seed).pipeline() for seed in range(10)]
    pieces = [re.findall(r"\w+|\s+|.", text) for text in texts]
    spare = sorted({piece for text in pieces for piece in text} | {*"\0\\'é\ud800#\r"})
    refused = 0
    for _ in range(3000):
        text = list(chance.choice(pieces))
        for _ in range(chance.randint(1, 4)):
            at = chance.randrange(len(text) + 1)
            removed = chance.choice([0, 1, 1, 1, 5, 10**6])
            text[at : at + removed] = chance.choices(spare, k=chance.randint(0, 2))
        try:
            program = loads("".join(text))
        except ProgramError as error:
            refused += 1
            for problem in error.diagnostics:
                assert 1 <= problem.column <= len(problem.source_line) + 1
        else:
            for name in program.declared.pipelines:
                assert program.lowered(name).startswith("pipeline") and program.graph(name)
    assert 2000 < refused < 3000
