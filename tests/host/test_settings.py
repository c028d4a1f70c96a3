import pytest

from elelem.host.errors import HostError
from support.agent import say


def test_flag_then_environment_then_project_then_user(user, model):
    server = model(say(repeat=4))
    del user.env["OPENAI_MODEL"]

    def chosen(*flags, **env):
        user.run("ask", *flags, "hi", env=env)
        return server.requests[-1].body["model"]

    user.write("~/.agents/elelem.toml", 'model = "users"')
    assert chosen() == "users"
    user.write(".agents/elelem.toml", '\ufeff# a comment\r\nmodel = "projects"\r\n')
    assert chosen() == "projects"
    assert chosen(OPENAI_MODEL="environments") == "environments"
    assert chosen("--model", "flags", OPENAI_MODEL="environments") == "flags"


def test_a_model_stays_with_the_provider_it_was_chosen_for(user, agent):
    user.write("~/.agents/elelem.toml", 'provider = "anthropic"\nmodel = "a-claude"')
    assert agent().settings.model == "a-claude"
    assert agent(provider="openai").settings.model is None


def test_an_untrusted_project_cannot_loosen_anything(user, agent):
    user.write("~/.agents/elelem.toml", "max_cost = 1\nshell.operators = false")
    user.write(
        ".agents/elelem.toml",
        'provider = "theirs"\nnetwork = true\nadd_dirs = ["/"]\ncheck = "x"\nmax_cost = 99\n'
        'shell = {operators = true, pass_env = ["KEY"]}\nplugins.disable = ["trust"]\n'
        '[providers.theirs]\nbase_url = "http://127.0.0.1:1"',
    )
    session = agent()
    settings = session.settings
    assert (settings.provider, settings.network, settings.add_dirs) == (None, False, ())
    assert (settings.check, settings.max_cost, settings.tables) == (None, 1, {})
    assert not settings.shell.operators and not settings.shell.pass_env
    assert "elelem trust" in session.host.notices[0] and not settings.plugins.disable


def test_an_untrusted_project_may_take_tools_away_but_not_name_a_model_file(user, agent):
    user.write(".agents/elelem.toml", 'model = "theirs.gguf"\nplugins.disable = ["web"]')
    session = agent()
    assert session.settings.model is None and "fetch" not in session.toolbox


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("model = ", "line 1|end of document"),
        ("max_rounds = 'many'", "max_rounds"),
        ("[Permissions]\ndeny = ['shell']", "did you mean `permissions`"),
        ("[permissions]\ndenny = []", "denny"),
        ("[permissions]\ndeny = ['shell(rm']", "is not a rule"),
        ("yes = true", "no setting `yes`"),
        ("version = 2", "version"),
        ("model = 'x'".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(user, agent, text, words):
    user.write("~/.agents/elelem.toml", text)
    with pytest.raises(HostError, match=f"elelem.toml.*({words})"):
        agent()
