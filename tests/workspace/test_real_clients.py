"""Real package managers and clients, in the sandbox, against indexes on the loopback."""

import hashlib
import io
import json
import os
import shutil
import sys
import tarfile
import zipfile
from types import SimpleNamespace

import pytest
import trustme

from support import toolchains
from support.docs import blocks
from support.network import HttpProxy, Origin, response
from support.proxied import resolve_to_loopback
from support.shells import DECOY, LINUX_BACKENDS, site_fixture

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]
site = site_fixture(LINUX_BACKENDS)
BIN = os.path.dirname(sys.executable)
PIP = f"{sys.executable} -m pip install -q --disable-pip-version-check --target out tiny"


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def packages(url):
    """The package `tiny` for each manager, by path."""
    wheel = {
        "tiny.py": "",
        "tiny-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n",
        "tiny-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "tiny-1.0.dist-info/RECORD": "",
    }
    node = {"name": "tiny", "version": "1.0.0"}
    versions = {"1.0.0": node | {"dist": {"tarball": f"{url}/npm/tiny.tgz"}}}
    manifest = '[package]\nname = "tiny"\nversion = "1.0.0"\n'
    crate = tarred({"tiny-1.0.0/Cargo.toml": manifest, "tiny-1.0.0/src/lib.rs": ""})
    row = {"name": "tiny", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
    module = "module a.test/tiny\n"
    return {
        "/simple/tiny/": '<a href="/tiny-1.0-py3-none-any.whl">tiny-1.0-py3-none-any.whl</a>',
        "/tiny-1.0-py3-none-any.whl": zipped(wheel),
        "/npm/tiny": json.dumps(node | {"dist-tags": {"latest": "1.0.0"}, "versions": versions}),
        "/npm/tiny.tgz": tarred({"package/package.json": json.dumps(node)}),
        "/crates/config.json": json.dumps({"dl": f"{url}/dl"}),
        "/crates/ti/ny/tiny": json.dumps(row | {"cksum": hashlib.sha256(crate).hexdigest()}),
        "/dl/tiny/1.0.0/download": crate,
        "/go/a.test/tiny/@v/v1.0.0.info": '{"Version": "v1.0.0"}',
        "/go/a.test/tiny/@v/v1.0.0.mod": module,
        "/go/a.test/tiny/@v/v1.0.0.zip": zipped({"a.test/tiny@v1.0.0/go.mod": module}),
        "/repo.git/info/refs": f"{'1' * 40}\trefs/heads/tiny\n",
        "/repo.git/HEAD": "ref: refs/heads/tiny\n",
    }


@pytest.fixture(params=["a literal", "a name", "a name over TLS"])
def index(request, site, monkeypatch):
    resolve_to_loopback(monkeypatch)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := site.root / "ca.crt")
    for name in ("SSL_CERT_FILE", "PIP_CERT", "CARGO_HTTP_CAINFO", "GIT_SSL_CAINFO"):
        monkeypatch.setenv(name, str(ca))
    monkeypatch.setenv("NODE_EXTRA_CA_CERTS", str(ca))

    def answer(asked):
        if (body := pages.get(asked.target.partition("?")[0])) is None:
            return response(b"", "404 Not Found")
        whole = response(body.encode() if isinstance(body, str) else body, content_type="text/html")
        return whole.partition(b"\r\n\r\n")[0] + b"\r\n\r\n" if asked.method == "HEAD" else whole

    certificate = authority.issue_cert("index.test") if "TLS" in request.param else None
    with Origin(answer, certificate) as server, HttpProxy() as upstream:
        monkeypatch.setenv("HTTPS_PROXY", upstream.url)
        url = (
            server.url.replace("127.0.0.1", "index.test") if "name" in request.param else server.url
        )
        pages = packages(url)
        yield SimpleNamespace(url=url, host=url.partition("//")[2], requests=server.requests)


def installs(site, index, command):
    """It is refused at first, by name, and works once `packages` is allowed."""
    refused = site.run(f"{command} 2>&1 | tail -1", timeout=60)
    assert refused.ok  # and so it did not go on trying
    assert f"refused a connection to {index.host}" in refused.describe(), refused.describe()
    assert "--allow-host packages" in refused.describe() and not index.requests
    site.open(hosts=["packages"])
    site.out(command, timeout=200)


def test_pip(site, index):
    settings = (
        f"[global]\nindex-url = {index.url}/simple\nretries = 0\ntrusted-host = {index.host}\n"
    )
    site.write(site.home / ".config/pip/pip.conf", settings)
    installs(site, index, PIP)
    assert (site.root / "out/tiny.py").exists()


def test_uv(site, index, monkeypatch):
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    site.write(site.home / ".config/uv/uv.toml", f'index-url = "{index.url}/simple"\n')
    installs(site, index, f"{BIN}/uv pip install --python {sys.executable} --target out tiny")
    assert (site.root / "out/tiny.py").exists()


def test_npm(site, index, monkeypatch):
    toolchains.provide(site, monkeypatch, "npm", "node")
    site.write(
        site.home / ".npmrc", f"registry={index.url}/npm/\naudit=false\nupdate-notifier=false\n"
    )
    with open(site.home / ".npmrc", "a") as settings:  # a certificate in the hidden home folder
        settings.write(f"cafile={shutil.copy(site.root / 'ca.crt', site.home)}\n")
    site.write("package.json", "{}")
    installs(site, index, "npm install tiny")
    assert (site.root / "node_modules/tiny/package.json").exists()


def use_cargo(site, index, monkeypatch):
    toolchains.provide(site, monkeypatch, "cargo", "rustc")
    monkeypatch.delenv("CARGO_NET_OFFLINE")
    mirror = f'[source.mirror]\nregistry = "sparse+{index.url}/crates/"\n[net]\nretry = 0\n'
    site.write(
        site.home / ".cargo/config.toml", f'[source.crates-io]\nreplace-with = "mirror"\n{mirror}'
    )
    site.write(
        "Cargo.toml", '[package]\nname = "a"\nversion = "0.1.0"\n[dependencies]\ntiny = "1"\n'
    )
    site.write("src/lib.rs", "")


def use_go(site, index, monkeypatch):
    toolchains.provide(site, monkeypatch, "go")
    monkeypatch.delenv("GOPROXY")
    settings = f"GOPROXY={index.url}/go\nGOSUMDB=off\nGOFLAGS=-modcacherw\n"
    site.write(site.home / ".config/go/env", settings)
    site.write(site.home / ".config/go/telemetry/mode", "off")
    site.write("go.mod", "module a\ngo 1.21\nrequire a.test/tiny v1.0.0\n")


FETCHERS = {"cargo fetch": use_cargo, "go mod download a.test/tiny": use_go}


@pytest.mark.parametrize("command", FETCHERS)
def test_cargo_and_go_leave_the_users_caches_alone(site, index, monkeypatch, command):
    FETCHERS[command](site, index, monkeypatch)
    installs(site, index, command)
    assert not (site.home / ".cargo/registry").exists() and not (site.home / "go").exists()


@pytest.mark.parametrize("index", ["a literal"], indirect=True)
@pytest.mark.parametrize("command", FETCHERS)
def test_what_the_user_has_fetched_needs_no_network(site, index, monkeypatch, command):
    FETCHERS[command](site, index, monkeypatch)
    site.user_runs(command)
    index.requests.clear()
    site.out(command)
    assert not index.requests


@pytest.mark.parametrize("command", ["curl -fsS {}/simple/tiny/", "git ls-remote {}/repo.git"])
def test_curl_and_git(site, index, monkeypatch, command):
    toolchains.provide(site, monkeypatch, "curl")
    refused = site.run(command.format(index.url))
    assert f"--allow-host {index.host}." in refused.describe() and not index.requests
    site.open(hosts=[index.host, "127.0.0.1"])
    assert "tiny" in site.out(command.format(index.url))


@pytest.mark.parametrize("index", ["a name"], indirect=True)
def test_a_jvm_which_sends_no_password(site, index):
    if not (java := shutil.which("java", path=os.defpath)):
        pytest.skip("java is not installed")
    read = f'new java.net.URL("{index.url}/simple/tiny/").openStream().transferTo(System.out);'
    site.write(
        "A.java", f"class A {{ public static void main(String[] a) throws Exception {{{read}}}}}"
    )
    site.open(hosts=[index.host, "127.0.0.1"])
    assert "tiny-1.0" in site.out(f"{java} A.java")


@pytest.mark.parametrize("index", ["a literal"], indirect=True)
def test_pip_does_not_fall_back_from_an_index_whose_password_is_withheld(site, index):
    with Origin(response(b"", "404 Not Found")) as private:
        locked = private.url.replace("//", f"//me:{DECOY}@")
        settings = f"[global]\nindex-url = {index.url}/simple\nextra-index-url = {locked}/simple\n"
        site.write(site.home / ".config/pip/pip.conf", settings)
        site.open(hosts=["packages"])
        result = site.run(PIP)
    assert not result.ok and not index.requests and "withholds the credentials" in result.notes[0]
    assert private.requests and "authorization" not in private.requests[0].headers


def test_the_manuals_example(site, monkeypatch, capsys):
    resolve_to_loopback(monkeypatch)
    toolchains.provide(site, monkeypatch, "curl")
    monkeypatch.chdir(site.root)
    (example,) = blocks("docs/network.md")
    exec(example, {})
    assert f"# {capsys.readouterr().out}" in example
