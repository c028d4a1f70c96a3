"""The command line of `go test`, read and written again."""

import re
import shlex

_TAKES_A_VALUE = re.compile(
    r"C|o|p|exec|run|skip|count|cpu|list|parallel|shuffle|timeout|vet|tags|mod|modfile|overlay|pgo"
    r"|bench|benchtime|fuzz|fuzztime|covermode|coverpkg|outputdir|toolexec|trace|\w+flags|\w+profile"
)
_BUILD_FLAGS = ("tags", "mod", "modfile", "trimpath")


class GoCommandLine:
    """`flags` holds those of GOFLAGS too. `start` is the words before which no flag may go."""

    def __init__(self, arguments: list[str]) -> None:
        self.flags: dict[str, str] = {}
        self.has_files = False
        self.start: list[str] = []
        self._words: list[tuple[str, list[str]]] = []  # a flag's name or "", and its spelling
        rest = list(arguments)
        while rest:
            spelling = [rest.pop(0)]
            name, equals, value = spelling[0].lstrip("-").removeprefix("test.").partition("=")
            if not spelling[0].startswith("-"):
                name = ""
                self.has_files |= spelling[0].endswith(".go")
            elif name in ("args", ""):
                spelling, rest = spelling + rest, []
            elif not equals and rest and _TAKES_A_VALUE.fullmatch(name):
                spelling.append(value := rest.pop(0))
            if name:
                self.flags[name] = value or "true"
            if not self._words and (name == "C" or spelling == ["test"]):
                self.start += spelling
            else:
                self._words.append((name, spelling))

    def add_defaults(self, goflags: str) -> None:
        for word in shlex.split(goflags):
            name, _, value = word.lstrip("-").removeprefix("test.").partition("=")
            self.flags.setdefault(name, value or "true")

    def with_flags(self, flags: dict[str, str]) -> list[str]:
        kept = (word for name, words in self._words if name not in flags for word in words)
        return ["go", *self.start, *(f"-{name}={value}" for name, value in flags.items()), *kept]

    def query(self, subcommand: str, *words: str) -> list[str]:
        folder = ["-C", self.flags["C"]] if "C" in self.flags else []
        names = _BUILD_FLAGS if subcommand == "list" else ()
        flags = [f"-{name}={self.flags[name]}" for name in names if name in self.flags]
        return ["go", *folder, subcommand, *flags, *words]
