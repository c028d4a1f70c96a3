import random
import shutil
import subprocess

import pytest

from elelem.workspace.command_analysis import SimpleCommand, forbidden, parse


def allowed(command, *patterns):
    parsed = parse(command)
    covered = all(any(map(simple.matches, patterns)) for simple in parsed.simple)
    return parsed.understood and covered and not parsed.writes


@pytest.mark.parametrize(
    "command",
    [
        "ls",
        "ls -la src\n",
        "'ls' \"a b\" # touch x",
        "ls 'a; touch x' \"&& b\" \\; '$(c)'",
        "ls | ls && ls; (ls) || { ls; }",
        "ls 2>&1 >/dev/null <input",
        'ls *.py ~ "$HOME" ${x:-a} {a,b}',
        "ls \\\n  -l",
        "l\\\ns",
        "CI=1 ls",
        'for f in a b; do ls "$f"; done',
        "ls <<'EOF'\n$(touch x) `touch y`\nEOF",
        "ls é",
    ],
)
def test_a_rule_covers_its_program_however_it_is_written(command):
    assert allowed(command, "ls *")


@pytest.mark.parametrize(
    "command",
    [
        *(f"ls {operator} touch x" for operator in ("&&", "||", ";", "|", "|&", "&", "\n")),
        *(f"ls {operator} x" for operator in (">", ">>", "2>", "&>", ">|", ">&", "<>")),
        "lsof",
        "ls; {}",
        "!'ls'",
        "a=\\\n touch ls",
        "ls\r ",
        "./ls",
        "'ls /../tool'",
        "ls $(touch x)",
        "ls `touch x`",
        'ls "$(touch x)"',
        "ls <(touch x)",
        "ls ${a:-$(touch x)}",
        "ls ${a:-`touch x`}",
        "ls `ls \\`touch x\\``",
        "ls <<EOF\n`touch x`\nEOF",
        "ls <<EOF\n  $(touch x)\nEOF",
        "ls <<EOF > x\nEOF",
        "ls\n\\touch x",
        "ls \\\r\ntouch x",
        "ls\\\nof",
        "ls() { touch x; }; ls",
        "PATH=. ls",
        "PATH=.; ls",
        "for PATH in .; do ls; done",
        "LD_PRELOAD=./a.so ls",
        "a='b[$(touch x)]'; ls $((a))",
        "a='b[$(touch x)]'; ((a)); ls",
        "a='$(touch x)'; ls ${a@P}",
        "$program",
        "l? x",
        "ls 'unclosed",
        "> x",
    ],
)
def test_a_rule_covers_nothing_more(command):
    assert not allowed(command, "ls *")


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "g'i't \"push\"",
        "$'\\x67it' push",
        "/usr/bin/GIT push origin",
        "git -C . -c a=b push",
        "git >/dev/null push",
        "ls && git 2>&1 push",
        "env -i -u A B=1 git push",
        "sudo -Eu me nice -n5 timeout -s KILL 5 git push",
        "echo a | xargs -n 1 git push",
        "find . -exec git push \\; -print",
        "bash -eo pipefail -c 'ls; sh -c \"git push\"'",
        "eval git push",
        "trap 'git push' EXIT",
        "if true; then x=$(command git push); fi",
        "cat <<EOF && git push\na\nEOF",
    ],
)
def test_a_deny_rule_finds_its_command_anywhere(command):
    assert any(simple.matches("git push *", loosely=True) for simple in parse(command).simple)


def test_patterns_have_one_wildcard():
    assert SimpleCommand(("ls", "[a]?")).matches("ls [a]?")
    assert not SimpleCommand(("ls", "ab")).matches("ls [a]?")
    assert not SimpleCommand(("ls", "-l")).matches("ls")
    assert SimpleCommand(("git", "commit", "-m", "a b")).matches("git commit -m 'a b'")


@pytest.mark.parametrize("command", ["sh x.sh", "cat x | sh", 'eval "$a"', ". x", "env -S 'a b'"])
def test_code_from_elsewhere_is_not_understood(command):
    assert not parse(command).understood


def test_operators_count_only_outside_quotes():
    for command in ("a;b", "a\nb", "a &", "a|b", "a>b", "a $(b)", "a `b`", "sh -c 'a&&b'"):
        assert parse(command).has_operators, command
    for command in ("echo 'a;b' \"&&\" \\|", "a\n", "a # b; c", "echo $HOME"):
        assert not parse(command).has_operators, command


# These are only ever parsed.
@pytest.mark.parametrize(
    "command",
    [
        *("rm -rf /", "rm -fr /", "rm -r -f //", "RM -RF /", "rm / --recursive", "rm -rf /*"),
        *("/bin/rm  -rf -- '/'", "\\rm -rf /tmp/..", "rm -rf ~", "rm -Rf ~/", 'rm -rf "$HOME"'),
        *(
            "rm -rf ${HOME}/*",
            "cd / && rm -rf *",
            "cd; rm -rf .",
            "cd /; cd tmp; cd -; rm -rf *",
            "cd -; rm -rf *",
            "{rm,-rf,/}",
            "rm${IFS}-rf${IFS}/",
        ),
        *("sudo rm a", "sudo -u root /bin/rm a", "sudo sh -c 'rm a'", "SUDO  RM a"),
        *("mkfs /dev/x", "mkfs.ext4 x", "m'k'fs x", "a=mkfs; $a x", "echo 'rm -rf /' | sh"),
        *("dd if=/dev/sda of=x", "dd of=x 'if=//dev/mem'", "dd if=x of=/dev/sda"),
        *("ls; env bash -c 'r\\m -rf /'", "bash <<EOF\nrm -rf /\nEOF", "rm -rf / 'unclosed"),
    ],
)
def test_forbidden_commands_are_found_however_spelt(command):
    assert "forbidden" in forbidden(command)


@pytest.mark.parametrize(
    "command",
    [
        *("rm -rf /tmp/build", "rm -rf ~/project/build", "rm -rf build *", "cd sub && rm -rf *"),
        *(
            "echo 'rm -rf /'",
            "grep mkfs notes",
            "dd if=/dev/zero of=x",
            "dd if=a of=/dev/null",
            "sudo ls rm",
            "rm -rf ''",
        ),
        *("A=1 git commit -m 'never call mkfs'", "cd out; cd ../src; cd -; rm -rf *"),
    ],
)
def test_look_alikes_are_not_forbidden(command):
    assert forbidden(command) is None


def test_users_add_forbidden_phrases():
    extra = [" git  push", "", "rm"]
    for command in ("GIT PUSH", "git 'push' -f", "git -C . push", "ls; r\\m a"):
        assert forbidden(command, extra), command
    assert forbidden("git log --format=%h", extra) is None


@pytest.mark.parametrize(
    "command",
    [
        "$(" * 5000 + "a" + ")" * 5000,
        "env " * 5000 + "a",
        "a " * 100_000,
        "a|" * 50_000,
        "a\0\ud800",
    ],
    ids=["substitutions", "wrappers", "length", "pipes", "bytes"],
)
def test_commands_past_the_limits_are_not_understood(command):
    assert not parse(command).understood
    assert forbidden(command) is None


PIECES = [
    *["aa", "bb", "cc", " ", " ", " "] * 4,
    *"\n;|'\"`\\#(){}=!\t\r$><",
    *("&&", "||", "$(", "${v:-", "\\\n", "$'", "2>&1", " >ff ", "<<<", "v=", "$v", "[ ", " ]"),
    *(" <<E\n", " <<'E'\n", "\nE\n", "$(bb)", "`cc`", "'aa'", '"bb"', "eval ", "time ", "\\ "),
]


def check_against_bash(folder, seed, count):
    """Run random understood commands in a bash that has no programs and logs what it is asked."""
    rng, cases = random.Random(seed), []
    while len(cases) < count:
        command = "aa" + "".join(rng.choices(PIECES, k=rng.randint(2, 10)))
        if parse(command).understood:
            cases.append(command)
    driver = """
        command_not_found_handle() { printf '%s\\0' "$1" >> "$log"; }
        number=0 commands=("$@")
        set --
        for command in "${commands[@]}"; do
            log=$PWD/$number.log
            (cd $number; eval "$command"; wait) </dev/null >/dev/null 2>&1
            number=$((number + 1))
        done
    """
    for number in range(count):
        (folder / str(number)).mkdir()
        (folder / f"{number}.log").touch()
    bash = [shutil.which("bash"), "-c", driver, "bash", *cases]
    subprocess.run(bash, cwd=folder, env={"PATH": "/nonexistent"}, check=True)
    missed, total = [], 0
    for number, command in enumerate(cases):
        parsed = parse(command)
        ran = set((folder / f"{number}.log").read_bytes().decode().split("\0")[:-1])
        written = {file.name for file in (folder / str(number)).iterdir()}
        total += len(ran)
        if ran - {simple.words[0] for simple in parsed.simple} or written - set(parsed.writes):
            missed.append((command, ran, written, parsed))
    assert total > count / 2
    return missed


def test_whatever_is_understood_is_what_bash_runs(tmp_path):
    assert check_against_bash(tmp_path, seed=1, count=400) == []
