"""Which certificate authorities are trusted: the same as for Python's own `ssl`.

The libcurl in pycurl's wheels reads neither SSL_CERT_FILE nor SSL_CERT_DIR. It does look for the
system's bundle where Debian, Fedora, Alpine and the BSDs keep it, which serves if Python has none.
"""

import os
import re
import ssl
import sys
from contextlib import suppress
from pathlib import Path

import pycurl

_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.[0-9]+")  # the only files that OpenSSL reads in a folder


def authority_options() -> dict[int, object]:
    """libcurl's options, for servers and for proxies that speak TLS."""
    defaults = ssl.get_default_verify_paths()
    named_file, named_folders = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")
    file, folders = defaults.cafile, named_folders or defaults.capath
    options: dict[int, object] = {}
    if sys.platform == "darwin" and not (named_file or named_folders):  # the Keychain as well
        options[pycurl.SSL_OPTIONS] = options[pycurl.PROXY_SSL_OPTIONS] = pycurl.SSLOPT_NATIVE_CA
    if file or (named_file and folders):
        options[pycurl.CAINFO] = options[pycurl.PROXY_CAINFO] = file and os.fsencode(file)
    # Given a folder as well, libcurl parses the whole file anew for each connection.
    needed = folders and (not file or _adds_to(file, folders))
    options[pycurl.CAPATH] = os.fsencode(folders) if folders and needed else None
    options[pycurl.PROXY_CAPATH] = options[pycurl.CAPATH]
    return options


def _adds_to(file: str, folders: str) -> bool:
    """Whether the folders hold a certificate that the file lacks."""
    known = _certificates(file)
    for folder in folders.split(os.pathsep):
        with suppress(OSError):  # OpenSSL passes over a missing folder too
            for name in filter(_HASHED_NAME.fullmatch, os.listdir(folder)):
                if not _certificates(os.path.join(folder, name)) <= known:
                    return True
    return False


def _certificates(file: str) -> set[bytes]:
    try:
        blocks = Path(file).read_bytes().split(b"-----BEGIN ")[1:]
    except OSError:
        return set()
    return {block.partition(b"-----END ")[0] for block in blocks}
