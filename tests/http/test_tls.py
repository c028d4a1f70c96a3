import datetime
import os
import shutil
import ssl
import subprocess
import sys

import pycurl
import pytest
import trustme

from elelem.http.authorities import authority_options
from elelem.http.errors import NotConnected, UntrustedCertificate, Unworkable
from support.network import Origin, get

GET = """
import asyncio, sys
from elelem.http.client import HttpClient
from elelem.http.urls import Url
async def main():
    reply = await HttpClient(timeout=30, connect_timeout=30).send(Url.parse(sys.argv[1]), {})
    print(reply.status)
    await reply.aclose()
asyncio.run(main())
"""


def hashed_folder(folder, authority):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder.mkdir(parents=True)
    authority.cert_pem.write_to_path(folder / "authority.pem")
    subprocess.run(["openssl", "rehash", folder], check=True)
    return str(folder)


def test_an_unknown_authority_is_refused_before_anything_is_sent(authority):
    with Origin(certificate=authority.issue_cert("127.0.0.1")) as server:
        with pytest.raises(UntrustedCertificate, match="unable to get local issuer"):
            get(server.url)
        assert not server.requests


def test_a_certificate_for_another_name_or_time_is_refused(authority, trusted):
    past = {"not_before": datetime.datetime(2001, 1, 1), "not_after": datetime.datetime(2002, 1, 1)}
    wrong = [
        (authority.issue_cert("other.test"), r"matches target .*127\.0\.0\.1"),
        (authority.issue_cert("127.0.0.1", **past), "expired"),
    ]
    for certificate, why in wrong:
        with Origin(certificate=certificate) as server:
            with pytest.raises(UntrustedCertificate, match=why):
                get(server.url)
            assert not server.requests


def test_the_file_and_each_folder_that_the_environment_names_are_trusted(
    tmp_path, trusted, monkeypatch
):
    second = trustme.CA()
    folders = [str(tmp_path / "missing"), hashed_folder(tmp_path / "certs", second)]
    monkeypatch.setenv("SSL_CERT_DIR", os.pathsep.join(folders))
    with Origin(None, trusted) as by_file, Origin(None, second.issue_cert("127.0.0.1")) as by_dir:
        assert get(by_file.url) == get(by_dir.url) == b"ok"
        monkeypatch.delenv("SSL_CERT_FILE")
        assert get(by_dir.url) == b"ok"
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
        assert get(by_dir.url) == b"ok"


def test_a_folder_that_only_repeats_the_file_is_left_out(tmp_path, authority, trusted, monkeypatch):
    monkeypatch.setenv("SSL_CERT_DIR", hashed_folder(tmp_path / "certs", authority))
    assert authority_options()[pycurl.CAPATH] is None


def test_a_file_without_certificates_is_named(tmp_path, trusted, monkeypatch):
    (tmp_path / "junk.pem").write_text("junk")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "junk.pem"))
    with Origin(certificate=trusted) as server, pytest.raises(Unworkable, match=r"junk\.pem"):
        get(server.url)


def test_https_to_a_plain_server_never_connects():
    class Greeter(Origin):
        def talk(self, connection, stream, port):
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            stream.read()

    with Greeter() as server, pytest.raises(NotConnected, match="wrong version number"):
        get(server.url.replace("http", "https"))


def test_a_body_may_end_with_its_connection_and_no_goodbye_in_tls(trusted):
    with Origin([b"HTTP/1.0 200 OK\r\n\r\nall of it", None], trusted) as server:
        assert get(server.url) == b"all of it"


def test_a_pinned_address_is_still_checked_against_the_name(trusted):
    with Origin(certificate=trusted) as server:
        assert get(f"https://model.localhost:{server.port}", addresses=["127.0.0.1"]) == b"ok"
        with pytest.raises(UntrustedCertificate):
            get(f"https://other.localhost:{server.port}", addresses=["127.0.0.1"])


@pytest.mark.parametrize(
    "bundle",
    ["ssl/certs/ca-certificates.crt", "pki/tls/certs/ca-bundle.crt", "ssl/cert.pem", None],
    ids=["debian", "fedora", "alpine", "none"],
)
def test_the_systems_authorities_are_found(bundle, tmp_path, authority):
    """In a mount namespace, with an /etc of the test's own."""
    if not (bwrap := shutil.which("bwrap")):
        pytest.skip("needs bubblewrap")
    etc = tmp_path / "etc"
    etc.mkdir()
    if bundle:
        (etc / bundle).parent.mkdir(parents=True)
        shutil.copy(authority.file, etc / bundle)
    if not os.path.realpath(ssl.get_default_verify_paths().openssl_cafile).startswith("/etc/"):
        pytest.skip("this Python keeps its authorities outside /etc")
    jail = [bwrap, "--dev-bind", "/", "/", "--bind", etc, "/etc"]
    with Origin(certificate=authority.issue_cert("127.0.0.1")) as server:
        command = [*jail, sys.executable, "-c", GET, server.url]
        done = subprocess.run(command, capture_output=True, text=True, env={})
    if bundle:
        assert done.stdout == "200\n", done.stderr
    else:
        assert "elelem.http.errors" in done.stderr and not server.requests
