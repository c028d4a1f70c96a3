"""Google's and Entra's tokens, and what every sign-in shares."""

import asyncio
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from elelem import Request
from elelem.drivers import Azure, Bedrock, Vertex
from elelem.drivers.clouds import sign_in
from elelem.drivers.clouds.sign_in import Grant, SignIn, bearer
from elelem.errors import InvalidRequest, NotFound, TransportError, Unauthenticated
from support.mock_cloud import CLIENT_SECRET

pytestmark = pytest.mark.xdist_group("clouds")
CLAUDE = "claude-haiku-4-5@20251001"


def tokens_sent(cloud):
    return [int(each.headers["authorization"].rpartition("-")[2]) for each in cloud.requests]


def test_a_service_account_signs_in_once_for_every_model(google, cloud, export):
    export(GOOGLE_CLOUD_QUOTA_PROJECT="payer")
    driver = Vertex(model=CLAUDE)
    for options in ({}, {"streaming": False}, {"model": "gemini-3.8-flash"}):
        assert Request(driver, **options).run("hi").text == "hé"
    [claims] = cloud.sign_ins
    assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
    place = "/v1/projects/own-project/locations/global"
    assert [each.path for each in cloud.requests] == [
        f"{place}/publishers/anthropic/models/{CLAUDE}:streamRawPredict",
        f"{place}/publishers/anthropic/models/{CLAUDE}:rawPredict",
        f"{place}/endpoints/openapi/chat/completions",
    ]
    assert cloud.requests[0].body["anthropic_version"] == "vertex-2023-10-16"
    assert cloud.requests[2].body["model"] == "google/gemini-3.8-flash"
    assert {each.headers["x-goog-user-project"] for each in cloud.requests} == {"payer"}


@pytest.mark.parametrize(
    ("region", "host"),
    [("global", "aiplatform"), ("EU", "aiplatform.eu.rep"), ("us-east5", "us-east5-aiplatform")],
)
def test_vertex_has_an_address_for_each_region(region, host):
    assert Vertex(region=region).base_url == f"https://{host}.googleapis.com/v1"


def test_vertex_needs_a_region_and_a_project(google, cloud, monkeypatch):
    google.write_text(json.dumps(json.loads(google.read_text()) | {"project_id": None}))
    with pytest.raises(NotFound, match="needs a project; set GOOGLE_CLOUD_PROJECT"):
        Request(Vertex(model=CLAUDE)).run("hi")
    monkeypatch.delenv("GOOGLE_CLOUD_LOCATION")
    with pytest.raises(InvalidRequest, match="needs a region; set GOOGLE_CLOUD_LOCATION"):
        Vertex()


@pytest.fixture(params=["google", pytest.param("entra", marks=pytest.mark.slow)])
def signed_in(request, cloud):
    """A request, and the server that issues its tokens."""
    issuer = request.getfixturevalue(request.param)
    if request.param == "google":
        return Request(Vertex(model=CLAUDE)), cloud
    return Request(Azure(model="mine")), issuer


def test_a_refused_token_is_replaced_once_and_never_shown(signed_in, cloud):
    request, _ = signed_in
    refusal = 401, {}, {"error": {"message": "made-up-token-2 has expired"}}
    cloud.script = [refusal]
    assert request.run("hi").text == "hé"
    cloud.script = [refusal, refusal]
    with pytest.raises(Unauthenticated, match=r"\] has expired; run `.* login`"):
        request.run("hi")
    assert tokens_sent(cloud) == [0, 1, 1, 2]


def test_a_token_at_its_end_is_not_used_again(signed_in, cloud):
    request, issuer = signed_in
    issuer.lifetime = -1
    request.run("hi")
    issuer.lifetime = 3600
    with ThreadPoolExecutor(4) as pool:
        assert {reply.text for reply in pool.map(request.run, "abcd")} == {"hé"}
    assert tokens_sent(cloud) == [0, 1, 1, 1, 1]


def test_entra_exchanges_a_client_secret_for_a_token(entra, cloud, export):
    assert Request(Azure(model="mine")).run("hi").text == "hé"
    [form], [sent] = entra.sign_ins, cloud.requests
    assert (form["client_secret"], form["scope"]) == (
        CLIENT_SECRET,
        "https://ai.azure.com/.default",
    )
    assert (sent.path, sent.body["model"]) == ("/openai/v1/chat/completions", "mine")
    assert "api-key" not in sent.headers and tokens_sent(cloud) == [0]
    export(AZURE_CLIENT_SECRET="another~made~up~secret")
    with pytest.raises(Unauthenticated, match=r"\[redacted\] is wrong; run `az login`") as caught:
        Request(Azure(model="mine")).run("hi")
    assert "EnvironmentCredential" in str(caught.value)
    assert "another" not in repr(caught.value.__context__)


@pytest.mark.slow
def test_an_issuer_that_is_down_may_be_tried_again(google, cloud):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = {"token_uri": f"http://127.0.0.1:{closed.getsockname()[1]}/token"}
        google.write_text(json.dumps(json.loads(google.read_text()) | address))
        with pytest.raises(TransportError, match="check the network") as caught:
            Request(Vertex(model=CLAUDE)).run("hi")
    assert caught.value.transient == "transport" and not cloud.requests


def test_a_token_in_a_variable_needs_no_extra(cloud, export, monkeypatch):
    monkeypatch.setitem(sys.modules, "azure.identity", None)
    export(AZURE_OPENAI_AD_TOKEN="made-up-token-7")
    Request(Azure(model="mine", base_url=cloud.url)).run("hi")
    assert tokens_sent(cloud) == [7]


@pytest.mark.parametrize(
    ("kind", "module"),
    [
        (Bedrock, "botocore.session"),
        (Vertex, "google.auth.transport.requests"),
        (Azure, "azure.identity"),
    ],
)
def test_a_missing_extra_names_its_command(cloud, export, monkeypatch, kind, module):
    monkeypatch.setitem(sys.modules, module, None)
    export(CLOUD_ML_REGION="global")
    with pytest.raises(InvalidRequest, match=rf"pip install '\.\[{kind.__name__.lower()}\]'"):
        kind(base_url=cloud.url)


def test_a_look_up_that_hangs_can_be_left_and_holds_up_no_later_one(monkeypatch):
    started, released, grant = threading.Event(), threading.Event(), Grant(bearer("t"), ())

    def look_up():
        if not started.is_set():
            started.set()
            released.wait()
        return grant

    async def scenario():
        task = asyncio.create_task(slow.grant())
        await asyncio.to_thread(started.wait)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() and await slow.grant() is grant
        monkeypatch.setattr(sign_in, "LOOK_UP_SECONDS", 0)
        with pytest.raises(TransportError, match="took over 0 s; log in"):
            await SignIn(lambda: released.wait() and grant, "a cloud", "log in").grant()

    slow = SignIn(look_up, "a cloud", "log in")
    try:
        asyncio.run(scenario())
    finally:
        released.set()


def test_requests_that_share_a_failed_look_up_get_an_error_each():
    """A run writes its own conversation into its error, as `partial`."""
    released = threading.Event()

    def look_up():
        released.wait()
        raise ConnectionError("down")

    async def scenario():
        shared = SignIn(look_up, "a cloud", "log in")
        errors = asyncio.gather(shared.grant(), shared.grant(), return_exceptions=True)
        await asyncio.sleep(0)
        released.set()
        return await errors

    first, second = asyncio.run(scenario())
    assert first is not second and str(first) == str(second)
    assert (type(second), second.transient, second.__context__) == (
        TransportError,
        "transport",
        None,
    )
