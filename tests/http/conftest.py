import pytest
import trustme

from support.network import forget_network_settings


@pytest.fixture(autouse=True)
def no_settings_of_the_machines(monkeypatch):
    forget_network_settings(monkeypatch)


@pytest.fixture
def authority(tmp_path):
    """A private certificate authority, whose own certificate is in `.file`."""
    authority = trustme.CA()
    authority.file = str(tmp_path / "authority.pem")
    authority.cert_pem.write_to_path(authority.file)
    return authority


@pytest.fixture
def trusted(authority, monkeypatch):
    """A certificate for this machine, from the authority that SSL_CERT_FILE names."""
    monkeypatch.setenv("SSL_CERT_FILE", authority.file)
    return authority.issue_cert("127.0.0.1", "model.localhost")
