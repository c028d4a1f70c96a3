import asyncio
import json
import logging
import random
import sys

import pytest

from elelem import Request
from elelem.base.secrets import Redactor
from elelem.drivers import Bedrock, Retry
from elelem.errors import (
    ContextExceeded,
    InvalidRequest,
    ProviderError,
    RateLimited,
    TransportError,
    Unauthenticated,
)
from elelem.http.urls import Url
from support.mock_cloud import AWS_ID, AWS_SECRET, EVENTS, FRAMED, MockCloud, frame, frames

pytestmark = pytest.mark.xdist_group("clouds")
CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1b2"


@pytest.fixture
def bedrock(aws, cloud):
    return Bedrock(model=CLAUDE, base_url=cloud.url)


def test_each_model_is_asked_in_its_own_protocol(bedrock, cloud):
    for options in ({}, {"model": ARN, "streaming": False}, {"model": "openai.gpt-oss-120b-1:0"}):
        assert Request(bedrock, **options).run("hi").text == "hé"
    streamed, whole, chat = cloud.requests
    assert streamed.path == f"/model/{CLAUDE}/invoke-with-response-stream"
    assert streamed.body["anthropic_version"] == "bedrock-2023-05-31"
    assert not {"model", "stream"} & streamed.body.keys()
    assert whole.path == f"/model/{ARN.replace('/', '%2F')}/invoke"
    assert chat.path == "/openai/v1/chat/completions"
    assert all("/eu-west-1/bedrock/" in each.headers["authorization"] for each in cloud.requests)


@pytest.mark.slow
def test_the_address_is_the_one_that_botocore_would_use(export, user, cloud):
    assert Bedrock(region="us-east-2").base_url == "https://bedrock-runtime.us-east-2.amazonaws.com"
    assert Bedrock(region="cn-north-1").base_url.endswith("cn-north-1.amazonaws.com.cn")
    user.write("~/aws-config", f"[profile work]\nregion = ap-south-1\nendpoint_url = {cloud.url}\n")
    export(AWS_PROFILE="work")
    assert (Bedrock().region, Bedrock().base_url) == ("ap-south-1", cloud.url)
    export(ANTHROPIC_BEDROCK_BASE_URL=f"{cloud.url}/gateway")
    assert Bedrock().base_url == f"{cloud.url}/gateway"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({}, "needs a region; set AWS_REGION"),
        ({"region": "example.test/"}, "is not a region"),
        ({"aws_profile": "absent"}, r"\(absent\) could not be found; check AWS_PROFILE"),
    ],
)
def test_what_is_not_set_up_is_named(cloud, options, said):
    with pytest.raises(InvalidRequest, match=said):
        Bedrock(base_url=cloud.url, **options)


def test_an_api_key_is_a_bearer_token(aws, export, cloud):
    export(AWS_BEARER_TOKEN_BEDROCK="made-up-bedrock-key")
    assert Request(Bedrock(model=CLAUDE, base_url=cloud.url)).run("hi").text == "hé"
    assert cloud.requests[0].headers["authorization"] == "Bearer made-up-bedrock-key"


@pytest.mark.parametrize(
    ("name", "message", "kind", "transient"),
    [
        ("throttlingException", "Too many tokens", RateLimited, "rate_limited"),
        ("modelStreamErrorException", "Retry", ProviderError, "server_error"),
        ("validationException", "Input is too long for requested model.", ContextExceeded, None),
        ("validationException", "Malformed input", ProviderError, None),
    ],
)
def test_an_exception_inside_a_stream(bedrock, cloud, name, message, kind, transient):
    failure = frame({"message": message}, message_type="exception", exception_type=name)
    cloud.script = [(200, FRAMED, frames(EVENTS[:1]) + failure)]
    with pytest.raises(kind, match=message.rstrip(".")) as caught:
        Request(bedrock).run("hi")
    assert caught.value.transient == transient


@pytest.mark.parametrize(
    "body", [frames(EVENTS)[:-9], frames(EVENTS).replace(b"eyJ", b"eyK")], ids=["cut", "damaged"]
)
def test_a_broken_stream_is_never_a_whole_reply(bedrock, cloud, body):
    cloud.script = [(200, FRAMED, body)]
    with pytest.raises(TransportError, match="try again"):
        Request(bedrock).run("hi")


def test_frames_may_be_split_anywhere():
    from elelem.drivers.clouds.event_stream import EventStreamReply

    class Pieces:
        url, status, reason, headers = Url.parse("http://127.0.0.1"), 200, "", FRAMED

        def __init__(self, seed):
            self.rest, self.random = frames(EVENTS), random.Random(seed)

        async def read(self):
            size = self.random.randint(1, 400)
            piece, self.rest = self.rest[:size], self.rest[size:]
            return piece

    expected = "".join(f"data: {json.dumps(each)}\n\n" for each in EVENTS).encode()
    for seed in range(30):
        assert asyncio.run(EventStreamReply(Pieces(seed)).read_up_to(2**20)) == expected


def test_an_expired_session_is_read_again_and_never_shown(user, cloud, caplog):
    def log_in(token):
        keys = f"aws_access_key_id={AWS_ID}\naws_secret_access_key={AWS_SECRET}"
        user.write("~/.aws/credentials", f"[default]\n{keys}\naws_session_token={token}\n")

    caplog.set_level(logging.DEBUG)
    log_in("first-session-token")
    request = Request(Bedrock(model=CLAUDE, region="us-east-1", base_url=cloud.url))
    request.run("hi")
    log_in("second-session-token")
    cloud.script = [(403, {}, {"message": "The security token is expired"})]
    assert request.run("hi").text == "hé"
    cloud.script = [(403, {}, {"Message": "second-session-token may not invoke it"})]
    with pytest.raises(Unauthenticated, match=r"\] may not invoke it; run `aws sso login`"):
        request.run("hi")
    sent = [each.headers["x-amz-security-token"].split("-")[0] for each in cloud.requests]
    assert sent == ["first", "first", "second", "second"]
    assert "session-token" not in caplog.text
    assert Redactor({})(AWS_SECRET) == "[redacted]"


@pytest.mark.slow
def test_credentials_about_to_expire_are_fetched_again_for_a_retry(user, cloud):
    program = f"""
import datetime, json, os
soon = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=9)
print(json.dumps(dict(Version=1, AccessKeyId={AWS_ID!r}, SecretAccessKey={AWS_SECRET!r},
    SessionToken=os.urandom(9).hex(), Expiration=soon.isoformat())))
"""
    script = user.write("~/keys.py", program)
    user.write("~/aws-config", f"[default]\ncredential_process = {sys.executable} {script}\n")
    cloud.script = [(429, {}, {"message": "Too many requests"})]
    driver = Bedrock(model=CLAUDE, region="us-east-1", base_url=cloud.url)
    assert Request(Retry(driver, first_delay=0)).run("hi").text == "hé"
    assert len({each.headers["x-amz-security-token"] for each in cloud.requests}) == 2


def test_a_redirect_is_signed_anew_and_only_for_the_same_origin(bedrock, cloud):
    with MockCloud() as other:
        elsewhere = f"{other.url}/invoke"
        cloud.script = [(307, {"location": "/moved"}, b""), (307, {"location": elsewhere}, b"")]
        assert Request(bedrock).run("hi").text == "hé"
    assert all("authorization" in each.headers for each in cloud.requests)
    assert not {"authorization", "x-amz-date"} & other.requests[0].headers.keys()
