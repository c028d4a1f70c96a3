import subprocess
import sys

import pytest
import trustme

DEFER = """
import sys
from elelem.base.deferred_imports import import_deferring
import_deferring("asyncio", ("ssl", "asyncio.sslproto"))
import asyncio
assert "ssl" not in sys.modules and "_ssl" not in sys.modules
"""
TALK = """
import ssl
assert type(ssl) is type(sys)

async def main():
    theirs = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    theirs.load_cert_chain("server.pem")
    server = await asyncio.start_server(lambda r, w: w.write(b"hi\\n"), "127.0.0.1", ssl=theirs)
    ours = ssl.create_default_context(cafile="authority.pem")
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=ours)
    print(await reader.readline())

asyncio.run(main())
"""


def run(program, folder):
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, text=True)


def test_asyncios_tls_still_works(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    assert run(DEFER + TALK, tmp_path) == "b'hi\\n'\n"


@pytest.mark.parametrize("first", ["", "from asyncio import sslproto", "import asyncio.sslproto"])
def test_a_deferred_submodule_is_there_however_it_is_reached(tmp_path, first):
    program = f"{DEFER}{first}\nprint(asyncio.sslproto.SSLProtocol.__name__)"
    assert run(program, tmp_path) == "SSLProtocol\n"


def test_a_module_that_is_needed_at_once_is_imported_at_once(tmp_path):
    (tmp_path / "eager.py").write_text("import needed\nVALUE = needed.VALUE")
    (tmp_path / "needed.py").write_text("VALUE = 7")
    program = f"{DEFER}import_deferring('eager', ('needed',))\nprint(sys.modules['eager'].VALUE)"
    assert run(program, tmp_path) == "7\n"
