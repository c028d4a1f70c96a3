"""Programs that checks are made of, by what they do with a project's test files."""

TEST_RUNNERS = frozenset({
    *("pytest", "py.test", "unittest", "doctest", "nose2", "tox", "nox", "coverage"),
    *("jest", "vitest", "mocha", "ava", "tap", "tape", "jasmine", "karma", "playwright"),
    *("c8", "nyc", "gotestsum", "rspec", "phpunit", "bats", "ctest", "prove"),
})  # fmt: skip
# To these a test file is one more file to examine, so mending it is no change of expectation.
LINTERS = frozenset({
    *("ruff", "flake8", "pylint", "pyflakes", "mypy", "pyright", "ty", "black", "isort"),
    *("compileall", "py_compile", "eslint", "prettier", "biome", "oxlint", "tsc", "standard"),
    *("xo", "gofmt", "staticcheck", "golangci-lint", "rustfmt", "shellcheck", "pre-commit"),
})  # fmt: skip
# These read no settings either.
UTILITIES = frozenset({
    *("grep", "egrep", "fgrep", "rg", "test", "[", "[[", "cat", "head", "tail", "wc", "ls"),
    *("find", "diff", "cmp", "sort", "uniq", "cut", "tr", "sed", "awk", "jq", "stat", "tee"),
    *("echo", "printf", "true", "false", ":", "exit", "set", "export", "cd", "sleep", "git"),
    *("env", "xargs", "timeout", "time"),
})  # fmt: skip
COMPARERS = frozenset({"[", "[[", "test", "diff", "cmp", "grep", "rg"})


def checking_tool(words: tuple[str, ...]) -> str | None:
    """The name of the test runner or linter that a command starts, if it starts one."""
    program = words[0].rpartition("/")[2]
    if program in TEST_RUNNERS or program in LINTERS:
        return program
    subcommand = next((w for w in words[1:] if w in ("test", "--test", "vet", "clippy")), None)
    has_subcommands = program in ("go", "cargo", "node", "deno", "bun", "mvn", "dotnet", "mix")
    return f"{program} {subcommand}" if has_subcommands and subcommand else None
