"""The clouds as a user of the command meets them."""

import json
import signal
import socket

import pytest

from elelem import Request
from elelem.errors import ElelemError
from elelem.host.host import Host
from elelem.workspace.errors import WorkspaceError
from support.docs import blocks
from support.mock_cloud import AWS_SECRET, CLIENT_SECRET

pytestmark = pytest.mark.xdist_group("clouds")
each_cloud = pytest.mark.parametrize("name", ["bedrock", "vertex", "azure"])


def test_a_cloud_is_chosen_only_by_name(aws, google, user, export):
    export(AWS_BEARER_TOKEN_BEDROCK="made-up-key", AZURE_OPENAI_AD_TOKEN="made-up-token")
    export(GROQ_API_KEY="", ANTHROPIC_VERTEX_PROJECT_ID="p", WORK_KEY="made-up-work-key")
    user.write("~/.agents/elelem.toml", '[providers.work]\nkey_env = "WORK_KEY"\n')
    with Host(user.project) as host:
        assert host.default_provider() == "work"


def test_the_settings_of_the_manual(user, cloud, export):
    keys = f"aws_access_key_id=made-up\naws_secret_access_key={AWS_SECRET}"
    user.write("~/.aws/credentials", f"[production]\n{keys}\n")
    user.write("~/.agents/elelem.toml", blocks("docs/clouds.md", "toml")[0])
    export(PROD_BASE_URL=cloud.url, AWS_REGION="us-east-1")
    with Host(user.project) as host:
        assert Request(host.driver("prod")).run("hi").text == "hé"
    assert "/eu-central-1/bedrock/" in cloud.requests[0].headers["authorization"]


def test_a_field_of_another_cloud_is_refused(user):
    user.write("~/.agents/elelem.toml", '[providers.bedrock]\nproject = "p"\n')
    with pytest.raises(ElelemError, match='`project` is for a provider with cloud = "vertex"'):
        Host(user.project).driver("bedrock")


def test_the_example_of_the_manual(aws, google, entra, capsys):
    exec(blocks("docs/clouds.md")[0], {})
    assert capsys.readouterr().out == "hé\n" * 3


def test_a_credentials_file_in_the_project_is_read_only_by_a_rule(google, user):
    from elelem.workspace.credential_files import credential_files
    from elelem.workspace.paths import Workspace

    workspace = Workspace(user.project)
    assert credential_files(workspace, ["*.json"]) == ()
    workspace.read_denied += credential_files(workspace)
    with pytest.raises(WorkspaceError, match="denied"):
        workspace.for_reading(google.name)


@pytest.mark.slow
def test_neither_tools_nor_commands_read_a_file_that_a_variable_names(google, user):
    user.write("conf/aws", "[default]\nregion = hidden-place\n")
    user.write("az/tokens.json", "hidden-tokens")
    user.write("notes.txt", "plain-notes")
    env = {"AWS_SHARED_CREDENTIALS_FILE": "conf/aws", "AZURE_CONFIG_DIR": "az"}
    prompts = (f"read {json.dumps({'path': google.name})}", "cat robot* conf/aws az/* notes.txt")
    read, cat = (user.run("ask", "-p", "stub", "--yes", each, env=env) for each in prompts)
    assert "is denied" in read.stdout and "plain-notes" in cat.stdout
    assert "robot@" not in read.stdout + cat.stdout and "hidden-" not in cat.stdout


@pytest.mark.slow
@each_cloud
def test_a_turn_leaves_no_secret_behind(aws, google, entra, user, cloud, name):
    cloud.script = [(401, {}, {"message": "expired"})]
    done = user.run("ask", "-p", name, "hi", env={"AZURE_MODEL": "mine"})
    assert (done.returncode, done.stdout) == (0, "hé\n"), done.stderr
    saved = b"".join(file.read_bytes() for file in user.home.rglob("*") if file.is_file())
    for secret in (AWS_SECRET, CLIENT_SECRET, "made-up-token"):
        assert secret.encode() not in saved and secret not in done.stderr


@pytest.mark.slow
@each_cloud
def test_missing_credentials_are_one_line_with_the_way_out(user, cloud, name):
    env = {f"{name.upper()}_BASE_URL": cloud.url, "AWS_REGION": "us-east-1"}
    done = user.run("ask", "-p", name, "hi", env=env | {"CLOUD_ML_REGION": "global"})
    [line] = done.stderr.splitlines()
    assert "no credentials were found" in line and " login`" in line
    assert done.returncode and not cloud.requests


@pytest.mark.slow
def test_ctrl_c_stops_a_look_up(google, user):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = {"token_uri": f"http://127.0.0.1:{silent.getsockname()[1]}/token"}
        google.write_text(json.dumps(json.loads(google.read_text()) | address))
        with user.start("ask", "-p", "vertex", "hi") as process, silent.accept()[0]:
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=60)
    assert process.returncode in (130, -signal.SIGINT) and "Traceback" not in errors


@pytest.mark.slow
@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("name", ["Bedrock", "Vertex"])
def test_requests_are_those_of_the_official_sdk(aws, google, cloud, export, name, streaming):
    import anthropic

    from elelem import drivers

    model = {"Bedrock": "arn:aws:bedrock:eu-west-1:1:x/us.anthropic.claude-v1:0"}.get(
        name, "claude@1"
    )
    export(ANTHROPIC_BEDROCK_BASE_URL=cloud.url, ANTHROPIC_VERTEX_PROJECT_ID="example.com:p")
    export(CLOUD_ML_REGION="us-east5")
    betas = {"anthropic-beta": "one,two"}
    driver = getattr(drivers, name)(model=model, streaming=streaming, headers=betas)
    Request(driver, max_output_tokens=9).run("hi")
    messages = cloud.requests[0].body["messages"]
    # The SDK's own signer needs boto3; both are given a token, as only the request is compared.
    token = {"api_key" if name == "Bedrock" else "access_token": "made-up-token"}
    with getattr(anthropic, f"Anthropic{name}")(**token, default_headers=betas) as client:
        stream = {"stream": True} if streaming else {}
        reply = client.messages.create(model=model, max_tokens=9, messages=messages, **stream)
        assert (list(reply)[2].delta if streaming else reply.content[0]).text == "hé"
    ours, theirs = cloud.requests
    del ours.body["anthropic_version"], theirs.body["anthropic_version"]  # ours suits older models
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers.get("anthropic-beta") == theirs.headers.get("anthropic-beta")
