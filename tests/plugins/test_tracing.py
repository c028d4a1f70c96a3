import asyncio
import contextlib
import json
import re
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from elelem import Allow, Request, Session, tool
from elelem.host.host import Host
from elelem.testing import ScriptedDriver, call as scripted_call
from elelem.tracing.agents import traced_request, watch
from elelem.tracing.spans import Spans
from support.agent import call, finish, one_line, say, wait_until
from support.cli import run_script
from support.docs import ROOT, blocks
from support.stand_ins import HANG, StandIn, claude_edits

KEY = "sk-test-key-0123"
TURN, CHAT = "invoke_agent elelem", "chat m"
ASK = ("ask", "--model", "m", "--yes")


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.spans, self.received = [], b""

    def tree(self, parent=b""):
        """Each span as its name and any error, followed by a list of its children."""
        found = []
        for span in sorted(self.spans, key=lambda span: span.start_time_unix_nano):
            if span.parent_span_id == parent:
                error = f" !{attributes(span)['error.type']}" if span.status.code == 2 else ""
                found += filter(None, [span.name + error, self.tree(span.span_id)])
        return found


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/v1/traces"
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.received += body
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.server.spans += [span for scope in resource.scope_spans for span in scope.spans]
        self.send_response(200)
        self.end_headers()


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


@pytest.fixture
def collector(user):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        user.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


def test_a_turn_nests_its_rounds_tools_and_sub_agents_without_content(user, model, collector):
    model(
        {"status": 429, "headers": {"retry-after": "0"}},
        call("task", prompt="PRIVATE job"),
        call("read", path="PRIVATE.txt"),
        say("PRIVATE report"),
        say("PRIVATE reply", usage=[70, 7]),
    )
    parent = {"TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-01"}
    assert user.run(*ASK, "PRIVATE prompt", env=parent).returncode == 0
    inner = ["invoke_agent subagent", [CHAT, "execute_tool read !tool_error", CHAT]]
    assert collector.tree(b"\xcd" * 8) == [TURN, [CHAT, "execute_tool task", inner, CHAT]]
    first, *_, last = (span for span in collector.spans if span.name == CHAT)
    assert [event.name for event in first.events] == ["elelem.retry"]
    wanted = {"gen_ai.provider.name": "openai", "gen_ai.usage.input_tokens": 70}
    assert wanted.items() <= attributes(last).items()
    ids = {span.span_id: attributes(span).get("gen_ai.conversation.id") for span in collector.spans}
    assert ids[last.span_id] and ids[last.span_id] == ids[last.parent_span_id]
    assert b"PRIVATE" not in collector.received


def test_content_comes_when_asked_for_but_never_a_key(user, model, collector):
    user.write("a.txt", f"words {KEY}")
    model(call("read", path="a.txt"), {"status": 401, "message": f"refused {KEY}"})
    capture = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "TRUE"}
    assert user.run(*ASK, f"use {KEY}", env=capture).returncode == 1
    failed = " !Unauthenticated"
    assert collector.tree() == [TURN + failed, [CHAT, "execute_tool read", CHAT + failed]]
    [asked] = json.loads(attributes(collector.spans[0])["gen_ai.input.messages"])
    assert asked["parts"] == [{"type": "text", "content": "use [redacted]"}]
    assert "words" in attributes(collector.spans[1])["gen_ai.tool.call.result"]
    assert KEY.encode() not in collector.received


def test_a_turn_holds_its_verdict(user, model, collector):
    model(call("write", path="made", content=""), say())
    assert user.run(*ASK, "--check", "test -e made", "make it").returncode == 0
    [turn] = [span for span in collector.spans if span.name == TURN]
    assert attributes(turn)["elelem.proof.verdict"] == "proven"


def test_an_interrupt_ends_every_span(user, model, collector):
    model(call("shell", command="touch begun; sleep 600"))
    process = user.start(*ASK, "wait")
    wait_until((user.project / "begun").exists)
    process.send_signal(signal.SIGINT)
    assert finish(process).returncode == 130
    assert collector.tree() == [f"{TURN} !interrupted", [CHAT, "execute_tool shell !interrupted"]]


FLOW = """
task llm_complete(prompt: String) -> Obj{text: String} {}
task code(goal: String) -> Obj{ok: Bool, summary: String, files: List[String]} {}
task step(n: Number) -> Number {}
agent claude_code { tools: [] }
pipeline each(n: Number) -> Number { let m = step(n); return m; }
pipeline main(last: Number) -> Number {
  let said = llm_complete("PRIVATE");
  let changed = code("PRIVATE") by claude_code;
  let all = parallel map n in [1, 2] each(n);
  let m = each(last);
  return m;
}
"""
STEPS = """
import pathlib, time
def step(args, agent):
    if args["n"] == 3:
        raise ValueError("PRIVATE")
    if args["n"] == 4:
        pathlib.Path("begun").touch()
        time.sleep(600)
    return 0
def register(registry):
    registry.register_task("step", step)
"""


@pytest.mark.parametrize(
    ("last", "how"), [(3, ()), (3, ("--durable",)), (4, ())], ids=["fails", "durable", "stopped"]
)
@pytest.mark.slow
def test_a_workflow_nests_its_steps_and_delegates(user, model, collector, last, how):
    outer, inner = ("ExecutionError", "ValueError") if last == 3 else ("interrupted",) * 2
    model(say())
    StandIn(user, "claude-code", claude_edits())
    user.write("flow.agent", FLOW)
    user.write("~/.agents/plugins/steps.py", STEPS)
    flags = ("-p", "openai", "--model", "m", "--yes", "--input", json.dumps({"last": last}))
    process = user.start("run", "flow.agent", "main", *flags, *how)
    if last == 4:
        wait_until(lambda: (user.project / "begun").exists() or process.poll() is not None)
        process.send_signal(signal.SIGINT)
    errors = finish(process).stderr
    steps = [
        *("task llm_complete", ["invoke_agent subagent", [CHAT]]),
        *("task code", ["invoke_agent claude-code"]),
        *("invoke_workflow each", ["task step"]) * 2,
        *(f"invoke_workflow each !{outer}", [f"task step !{inner}"]),
    ]
    assert collector.tree() == [f"invoke_workflow main !{outer}", steps], errors
    assert b"PRIVATE" not in collector.received


@pytest.mark.slow
def test_racing_delegates_are_siblings(user, collector):
    StandIn(user, "claude-code", claude_edits())
    StandIn(user, "codex", [HANG])
    race = ("--agent", "claude-code", "--agent", "codex", "--check", "true")
    assert user.run("code", "change it", *race).returncode == 0
    assert set(collector.tree()) == {"invoke_agent claude-code", "invoke_agent codex !interrupted"}


@pytest.mark.slow
def test_a_collector_that_never_answers_is_left_behind(user):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/v1/traces"
        env = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": address, "OTEL_EXPORTER_OTLP_TIMEOUT": "9000"}
        assert "did not answer" in one_line(user.run("ask", "-p", "stub", "hi", env=env), 0)


def test_bad_settings_and_a_missing_extra_only_warn(user):
    def warning(exporter):
        ran = user.run("ask", "-p", "stub", "hi", env={"OTEL_TRACES_EXPORTER": exporter})
        assert "hi" in ran.stdout
        return one_line(ran, 0)

    assert "set OTEL_EXPORTER_OTLP_ENDPOINT" in warning("otlp")
    assert "not zipkin" in warning("zipkin")
    hide = "import sys\nsys.modules['opentelemetry'] = None\nregister = id"
    user.write("~/.agents/plugins/bare.py", hide)
    assert "[tracing]" in warning("console")


@pytest.mark.parametrize(
    "env",
    [
        {"OTEL_EXPORTER_OTLP_ENDPOINT": ""},
        {"OTEL_SDK_DISABLED": "True"},
        {"OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_when_off_nothing_is_imported_or_sent(user, collector, env):
    ran = user.run("ask", "-p", "stub", "hi", env=env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.returncode == 0 and "msgspec" in ran.stderr and not collector.received
    assert not re.search(r"\| +(opentelemetry|acp|pydantic)\b", ran.stderr)


def test_a_plugins_own_provider_is_used_on_request(user):
    own = """
import sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
def register(registry):
    trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(out=sys.stderr)))
"""
    user.write("~/.agents/plugins/own.py", own)
    assert TURN in user.run("ask", "-p", "stub", "hi", env={"ELELEM_TRACING": "1"}).stderr


def test_the_manuals_examples_run(user, collector):
    [script], [program] = blocks("docs/tracing.md", "sh"), blocks("docs/tracing.md")
    assert TURN in run_script(user, script).stderr and not collector.spans
    subprocess.run([sys.executable, "-c", program], env=user.env, check=True)
    run, [round] = collector.tree()
    assert run == "invoke_agent" and round.startswith("chat")


def test_a_request_ends_its_spans_at_a_pause_and_at_a_cancellation():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")

    @tool(needs_approval=True)
    async def stall() -> None:
        """Never finish."""
        tracer.start_span("own").end()
        resuming.cancel()
        await asyncio.Event().wait()

    async def run():
        nonlocal resuming
        request = Request(ScriptedDriver(scripted_call("stall")), tools=[stall], auto_tools=True)
        paused = await traced_request(Spans(tracer), request, None).arun("go")
        resuming = asyncio.create_task(paused.aresume({paused.tool_calls[0].id: Allow()}))
        with contextlib.suppress(asyncio.CancelledError):
            await resuming

    resuming = None
    asyncio.run(run())
    _, paused, own, called, resumed = exporter.get_finished_spans()
    assert paused.attributes["elelem.status"] == "waiting"
    assert (own.parent, called.parent) == (called.context, resumed.context)
    assert called.attributes["error.type"] == resumed.attributes["error.type"] == "interrupted"


def test_names_are_those_of_the_conventions():
    files = (ROOT / "src/elelem/tracing").glob("*.py")
    source = "".join(file.read_text() for file in files)
    known = {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    known.add("gen_ai.usage.cache_write.input_tokens")  # newer than the package
    assert set() < set(re.findall(r'"(gen_ai\.[\w.]+)"', source)) <= known
    operations = {each.value for each in gen_ai_attributes.GenAiOperationNameValues}
    assert set(re.findall(r'\.operation\("(\w+)"', source)) <= operations


@pytest.mark.parametrize(
    "provider, wanted",
    [
        ("openai-chat", "OPENAI"),
        ("openai-responses", "OPENAI"),
        ("bedrock", "AWS_BEDROCK"),
        ("vertex", "GCP_VERTEX_AI"),
        ("azure", "AZURE_AI_OPENAI"),
        ("work", "AWS_BEDROCK"),
    ],
)
def test_providers_have_the_conventions_names(user, monkeypatch, provider, wanted):
    for name, value in user.env.items():
        monkeypatch.setenv(name, value)
    user.write("~/.agents/elelem.toml", '[providers.work]\ncloud = "bedrock"\n')
    exporter, tracers = InMemorySpanExporter(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    with Host(user.project, provider="stub") as host, Session(host) as session:
        session.provider = ScriptedDriver("Hello.")
        session.provider_name = provider
        watch(Spans(tracers.get_tracer("test")), session)
        session.turn("hi")
    names = [span.attributes["gen_ai.provider.name"] for span in exporter.get_finished_spans()]
    assert names == [gen_ai_attributes.GenAiProviderNameValues[wanted].value] * 2
