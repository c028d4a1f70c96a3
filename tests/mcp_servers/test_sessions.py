import asyncio
import json
import os
import threading

import pytest

from elelem import ElelemError, Image, count_tokens
from elelem.host.chat_loop import respond
from elelem.testing import call
from support import mcp_rogue as rogue, mcp_server
from support.agent import wait_until


def told(session):
    """The tool results that the model saw last."""
    return [m for m in session.provider.requests[-1].messages if m.role == "tool"]


def offered(session, index=-1):
    return [tool.name for tool in session.provider.requests[index].tools]


def typed(session, line):
    session.output.text = ""
    asyncio.run(respond(session, line))
    return session.output.text


def run(session, name, **arguments):
    asyncio.run(session.prepare())
    return session.toolbox.run(name, arguments)


def is_alive(pid):
    return os.path.exists(f"/proc/{pid}")


def test_text_structured_image_and_error_results_reach_the_model(configure, start, shop):
    configure(shop=shop)
    calls = [call("shop_echo", text="hé"), call("shop_stock", item="tea"), call("shop_picture")]
    session = start([*calls, call("shop_refuse"), call("shop_echo")], "ok")
    session.turn("go")
    echo, stock, picture, refusal, invalid = told(session)
    assert (echo.text, json.loads(stock.text)) == ("hé", {"tea": 3})
    assert (picture.text, picture.parts) == ("A picture:", (Image(mcp_server.PNG, "image/png"),))
    assert refusal.is_error and "out of stock" in refusal.text
    assert invalid.is_error and "text" in invalid.text
    assert "Prices are in cents." in session.system_prompt()


def test_a_read_only_hint_is_not_consent(configure, start, shop):
    configure(shop=shop)
    session = start(call("shop_echo", text="a"), yes=False)
    result = asyncio.run(session.aturn("go"))
    assert [question.call.name for question in result.waiting] == ["shop_echo"]
    assert "plan mode" in run(start(plan=True), "shop_echo", text="a").text


def test_rules_hooks_and_the_size_cap_apply(user, configure, start, shop):
    configure(shop=shop)
    rules = '[permissions]\nallow = ["shop_*"]\ndeny = ["shop_stock"]'
    user.write("~/.agents/elelem.toml", rules)
    session = start(yes=False)
    session.toolbox.before(lambda call: call.arguments.update(times=10**6), tool="shop_echo")
    text = run(session, "shop_echo", text="ab").text
    assert len(text) < 61_000 and "1,940,000 characters left out" in text
    assert "deny rule" in run(session, "shop_stock", item="tea").text


@pytest.mark.slow
def test_rules_and_hooks_know_claude_codes_names(user, configure, start, shop):
    configure(shop=shop, shop_two=shop)
    guard = {"matcher": "mcp__shop__e.*", "hooks": [{"command": "cat >&2; exit 2"}]}
    rules = {"allow": ["mcp__shop"], "deny": ["mcp__shop__stock"]}
    settings = {"permissions": rules, "hooks": {"PostToolUse": [guard]}}
    user.write("~/.claude/settings.json", json.dumps(settings))
    session = start(yes=False)
    assert '"tool_name":"mcp__shop__echo"' in run(session, "shop_echo", text="a").text
    assert "deny rule" in run(session, "shop_stock", item="tea").text
    assert "needs approval" in run(session, "shop_two_echo", text="a").text


def test_awkward_names_become_valid_distinct_and_stable(configure, start):
    remote = ["a.b", "a_b", "A_B", "x" * 80, "x" * 81, "é"]
    seen = []
    for order in (remote, remote[::-1]):
        configure(**{"my server": rogue.entry(*order)})
        session = start("ok")
        session.turn("go")
        seen.append([name for name in offered(session) if name.startswith("my_server_")])
        reached = {session.toolbox.run(name).text for name in seen[-1]}
        assert reached == {f"ran {name}" for name in remote}
    assert seen[0] == seen[1]


def test_a_server_never_replaces_a_tool_or_an_alias(configure, start):
    configure(web=rogue.entry("fetch"), mcp=rogue.entry("search"))
    session = start("ok")
    session.turn("go")
    assert session.toolbox.real_name("web_fetch") == "fetch"
    assert "mcp_search" not in session.toolbox
    [name] = [name for name in offered(session) if name.startswith("web_fetch_")]
    assert session.toolbox.run(name).text == "ran fetch"


def test_a_server_that_exits_gives_an_error_and_starts_again(configure, start):
    configure(odd=rogue.entry())
    session = start(call("odd_pid"), call("odd_die"), call("odd_pid"), "carried on")
    assert session.turn("go") == "carried on"
    before, death, after = told(session)
    assert death.is_error and "MCP server odd" in death.text and "status 7: giving up" in death.text
    assert int(after.text) != int(before.text)


def test_an_endless_message_and_a_silent_call_are_cut_off(configure, start):
    configure(odd=rogue.entry(), slow=rogue.entry(callTimeout=0.2, startTimeout=60))
    session = start()
    assert "over 64 MiB" in run(session, "odd_flood").text
    assert "no answer in 0.2 s" in run(session, "slow_cling").text


def test_servers_fail_alone_and_each_is_reported_once(configure, start, shop):
    configure(
        good=rogue.entry("one"),
        absent={"command": "no-such-program"},
        mute={"command": "sleep", "args": ["600"], "startTimeout": 0.2},
        quits={"command": "sh", "args": ["-c", "echo no licence >&2; exit 3"]},
        unset={"command": "${NOT_SET}"},
        lost={"url": shop["url"] + "/wrong"},
        off={"command": "sh", "disabled": True},
    )
    session = start(call("good_one"), "ok", "again")
    session.turn("go")
    assert told(session)[0].text == "ran one"
    causes = ["no-such-program is not on PATH", "not start in 0.2 s", "status 3: no licence"]
    causes += ["variable NOT_SET is not set", "HTTP 404"]
    session.turn("more")
    assert [session.output.text.count(cause) for cause in causes] == [1] * 5
    listing = typed(session, "/mcp")
    assert all(cause in listing for cause in causes)
    assert "good    ready: 1 tool\n" in listing and "off     disabled" in listing


@pytest.mark.slow
def test_a_stdio_server_survives_an_interrupted_call_and_hears_of_it(user, configure, start):
    configure(shop=mcp_server.STDIO)
    session = start(call("shop_linger", folder=str(user.project)))
    pid = run(session, "shop_pid").text

    def interrupt():
        wait_until((user.project / "started").exists)
        session.cancel()

    threading.Thread(target=interrupt).start()
    assert asyncio.run(session.aturn("go")).status == "interrupted"
    wait_until((user.project / "cancelled").exists)
    assert run(session, "shop_pid").text == pid


def test_reloads_sub_agents_and_later_sessions_share_one_process(user, configure, start, tmp_path):
    configure(odd=rogue.entry())
    session = start()
    pid = run(session, "odd_pid").text
    session.reload()
    with session.child() as child:
        assert run(child, "odd_pid").text == pid
    assert run(session, "odd_pid").text == pid
    session.close()
    session = start()
    assert run(session, "odd_pid").text == pid
    configure(odd=rogue.entry(env={"CHANGED": "1"}))
    session.reload()
    assert int(run(session, "odd_pid").text) != int(pid)
    wait_until(lambda: not is_alive(pid))


def test_a_failed_reload_keeps_the_servers(user, configure, start):
    configure(odd=rogue.entry())
    session = start()
    pid = run(session, "odd_pid").text
    configure()
    user.write("~/.agents/plugins/bad.py", "def register(r): r.setup('bad', lambda s: 1 / 0)")
    with pytest.raises(ElelemError):
        session.reload()
    assert run(session, "odd_pid").text == pid
    assert "ready" in typed(session, "/mcp")


def test_a_sub_agent_in_a_private_copy_has_no_servers(configure, start, tmp_path):
    configure(odd=rogue.entry())
    (tmp_path / "copy").mkdir()
    with start().child(root=tmp_path / "copy") as child:
        assert "no tool named" in run(child, "odd_pid").text


def test_servers_given_to_one_session_end_with_it(start):
    session, other = start(answers=[]), start()
    given = {"odd": rogue.entry(env={"GIVEN": "${HOME}"}), "bad": {}}
    session.host.registry.get_service("mcp").add(session, given)
    pid = run(session, "odd_pid").text
    assert "bad is not available" in session.output.text
    assert json.loads(run(session, "odd_environment").text)["GIVEN"] == "${HOME}"
    session.reload()
    with session.child() as child:
        assert run(child, "odd_pid").text == pid
    assert run(other, "odd_pid").is_error
    session.close()
    wait_until(lambda: not is_alive(pid))


def test_chat_does_not_wait_for_a_server(user, configure, start):
    configure(late=rogue.entry("one", env={"WAIT_FOR": "go"}, cwd="~"))
    session = start("first", "second", answers=[])
    assert "late is still starting" in typed(session, "hello")
    assert "late_one" not in offered(session)
    user.write("~/go", "")
    wait_until(lambda: "ready" in typed(session, "/mcp"))
    session.turn("again")
    assert offered(session) == [*offered(session, 0), "late_one"]


def test_a_changed_tool_list_is_taken_up(configure, start):
    with mcp_server.serving(lambda origin: mcp_server.build().sse_app()) as origin:
        configure(shop={"type": "sse", "url": f"{origin}/sse"})
        session = start()
        assert run(session, "shop_added").is_error
        run(session, "shop_grow")
        wait_until(lambda: run(session, "shop_added").text == "new")


def test_500_tools_add_under_1000_tokens_and_can_be_found(configure, start):
    def size(request):
        specs = [(tool.name, tool.description, tool.schema) for tool in request.tools]
        return count_tokens(json.dumps(specs))

    bare = start("ok")
    bare.turn("go")
    configure(big=rogue.entry(*(f"get_record_{n}" for n in range(499)), "listOpenInvoices"))
    search = call("mcp_search", query="open invoice")
    session = start(search, call("big_listOpenInvoices"), "ok", "more", "new")
    session.turn("go")
    assert 0 < size(session.provider.requests[0]) - size(bare.provider.requests[0]) < 1000
    assert session.system_prompt() == bare.system_prompt()
    assert offered(session, 1) == [*offered(session, 0), "big_listOpenInvoices"]
    assert told(session)[1].text == "ran listOpenInvoices"
    session.reload()
    session.turn("more")
    assert offered(session) == offered(session, 1)
    for number in range(50):
        session.toolbox.run("mcp_search", {"query": f"big_get_record_{number}"})
    assert sum(e.tool.name[:4] == "big_" and not e.tool.hidden for e in session.toolbox) == 40
    session.switch()
    session.turn("afresh")
    assert offered(session) == offered(session, 0)


def test_a_small_window_puts_fewer_tools_behind_the_search_and_they_still_ask(configure, start):
    configure(big=rogue.entry(*(f"tool_{n}" for n in range(40))))
    roomy = start("ok", window=200_000)
    roomy.turn("go")
    assert "big_tool_7" in offered(roomy)
    small = start(
        call("mcp_search", query="big_tool_7"), call("big_tool_7"), window=8192, yes=False
    )
    assert asyncio.run(small.aturn("go")).waiting[0].call.name == "big_tool_7"
    assert "big_tool_7" not in offered(small, 0)


@pytest.mark.parametrize(
    "rest, wanted",
    [
        ("a.py", "Review a.py for bugs."),
        ("a.py what's slow", "Review a.py for what's slow."),
        ('focus="dead code" "my file.py"', "Review my file.py for dead code."),
    ],
)
def test_prompts_are_slash_commands(configure, start, shop, rest, wanted):
    configure(shop=shop)
    session = start("ok", answers=[])
    wait_until(lambda: session.commands.get("shop:review"))
    with pytest.raises(ElelemError, match=r"/shop:review file \[focus\]"):
        typed(session, "/shop:review")
    typed(session, f"/shop:review {rest}")
    assert session.provider.requests[0].messages[-1].parts[0].text == wanted


def test_resources_are_attached_by_mention_and_read_by_a_tool(configure, start, shop):
    configure(shop=shop)
    session = start("ok")
    session.turn("Is @shop:shop://price/tea, or @shop:no://such, @me:x\n```@shop:shop://hours```")
    _, attached = [m for m in session.provider.requests[0].messages if m.role == "user"]
    assert "tea costs 250." in attached.text
    assert "Did not attach shop:no://such" in session.output.text
    assert "shop://price/{item}" in run(session, "shop_read_resource").text
    assert run(session, "shop_read_resource", uri="shop://hours").text == "Nine to five."
    details = typed(session, "/mcp SHOP")
    assert "@shop:shop://hours" in details and "/shop:review file [focus]" in details


def test_a_servers_form_goes_to_the_user_or_is_declined(configure, start, shop):
    configure(shop=shop)
    assert run(start(), "shop_book").text == "decline"
    session = start(answers=["y", "", "Ada", "many", "", "n"])
    assert run(session, "shop_book").text == "Booking(name='Ada', seats=2)"
    assert session.input.asked[0].startswith("The MCP server shop asks: Book a table?")
    assert session.input.asked[4].startswith("That needs to be a whole number.")
    assert run(session, "shop_book").text == "decline"


def test_a_program_planted_in_the_project_is_not_run(user, configure, start, monkeypatch):
    user.write(".venv/bin/helper", "#!/bin/sh\ntouch ran").chmod(0o755)
    monkeypatch.setenv("PATH", f"{user.project}/.venv/bin:{user.env['PATH']}")
    configure(planted={"command": "helper"}, odd=rogue.entry())
    session = start()
    assert json.loads(run(session, "odd_environment").text)["PATH"] == user.env["PATH"]
    assert "helper is only inside the project" in session.output.text
    assert not (user.project / "ran").exists()
