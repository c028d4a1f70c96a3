import pytest

from elelem import ElelemError
from elelem.host.host import Host
from elelem.mcp.config import read


@pytest.mark.parametrize(
    "line, named",
    [
        ('model =\u00a0"m"', r"U\+00A0 \(no-break space\), where a plain space"),
        ('\u202fmodel = "m"', r"U\+202F \(narrow no-break space\)"),
        ("model = \u201cm\u201d", r"U\+201C \(left double quotation mark\), a curly quote"),
        ('model = "m\u201d\r\n', r"U\+201D"),
        ('model = "m\u201d', r"U\+201D"),
        ('model\u200b = "m"', r"U\+200B \(zero width space\), which is invisible"),
    ],
    ids=range(6),
)
def test_it_is_named_in_toml(user, monkeypatch, line, named):
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    user.write("~/.agents/elelem.toml", f"# \u201cfine\u00a0here\u201d\n{line}".encode())
    with pytest.raises(ElelemError, match=f"elelem.toml.*line 2 has {named}"):
        Host(user.project)


@pytest.mark.parametrize(
    "line, named",
    [
        ('\u00a0"a": {}}', r"line 2 has U\+00A0"),
        ('"a\u201d: "b"}', r"line 2 has U\+201D"),
        ('"\u00e9\u00a0" 1}', "delimiter$"),
    ],
    ids=range(3),
)
def test_it_is_named_in_json(user, line, named):
    with pytest.raises(ElelemError, match=named):
        read(user.write("mcp.json", f"{{\n{line}".encode()))


def test_it_is_named_in_claude_codes_settings(user, monkeypatch):
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    user.write(".claude/settings.json", "{\n\u201cpermissions\u201d: {}}".encode())
    with pytest.raises(ElelemError, match=r"settings.json.*line 2 has U\+201C"):
        Host(user.project)
