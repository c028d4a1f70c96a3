import json
import os

import pytest

from support.mock_cloud import AWS_ID, AWS_SECRET, CLIENT_SECRET, MockCloud


@pytest.fixture(autouse=True)
def cloud(user, monkeypatch):
    """The server, and an environment with no credentials in which nothing else can be reached."""
    with MockCloud() as server:
        address = server.url.removeprefix("http://")
        user.env |= {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(user.home / "aws-config"),
            "BOTO_CONFIG": os.devnull,
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": address,
            "GCE_METADATA_IP": address,
            "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
            "https_proxy": server.url,
            "no_proxy": "127.0.0.1",
        }
        for name in [name for name in os.environ if not name.startswith("PYTEST")]:
            monkeypatch.delenv(name)
        for name, value in user.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def export(user, monkeypatch):
    def set_variables(**variables):
        user.env |= variables
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_variables


@pytest.fixture
def aws(cloud, export):
    export(AWS_ACCESS_KEY_ID=AWS_ID, AWS_SECRET_ACCESS_KEY=AWS_SECRET)
    export(AWS_REGION="eu-west-1", AWS_ENDPOINT_URL_BEDROCK_RUNTIME=cloud.url)


@pytest.fixture(scope="session")
def rsa_key():
    from cryptography.hazmat.primitives.asymmetric import rsa

    return rsa.generate_private_key(65537, 2048)


@pytest.fixture
def google(cloud, user, export, rsa_key):
    """A service account, whose file is in the project."""
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    cloud.public_key = rsa_key.public_key()
    key = rsa_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    account = {"type": "service_account", "project_id": "own-project", "private_key": key}
    account |= {"client_email": "robot@example.test", "token_uri": f"{cloud.url}/token"}
    file = user.write("robot[1].json", json.dumps(account))
    export(GOOGLE_APPLICATION_CREDENTIALS=str(file), GOOGLE_CLOUD_LOCATION="global")
    export(ANTHROPIC_VERTEX_BASE_URL=f"{cloud.url}/v1")
    return file


@pytest.fixture
def entra(cloud, user, export):
    import trustme

    authority = trustme.CA()
    with MockCloud(authority) as server:
        export(REQUESTS_CA_BUNDLE=str(user.write("~/ca.pem", authority.cert_pem.bytes())))
        export(AZURE_AUTHORITY_HOST=server.url, AZURE_OPENAI_ENDPOINT=cloud.url)
        export(AZURE_TENANT_ID="tenant", AZURE_CLIENT_ID="app", AZURE_CLIENT_SECRET=CLIENT_SECRET)
        yield server
