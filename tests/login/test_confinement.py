"""No grant lets a command or a file tool reach stored keys."""

import socket

import pytest

from elelem.workspace.errors import WorkspaceError
from elelem.workspace.paths import Workspace
from support.shells import DECOY, LINUX_BACKENDS, site_fixture

site = site_fixture(LINUX_BACKENDS)
GRANTS = ["home", "state", "keys"]


@pytest.mark.parametrize("grant", GRANTS)
def test_the_file_tools_refuse_the_file_and_links_to_it(grant, user, stored, at_home, monkeypatch):
    file = stored("GROQ_API_KEY", DECOY)
    folder = {"home": user.home, "state": file.parent.parent, "keys": file.parent}[grant]
    (user.project / "link").symlink_to(file)
    monkeypatch.setenv("XDG_STATE_HOME", str(user.home / "moved"))
    for workspace in (Workspace(folder), Workspace(user.project, extra_dirs=[folder])):
        for path in (file, user.project / "link"):
            for judge in (workspace.for_reading, workspace.for_writing):
                with pytest.raises(WorkspaceError, match="holds credentials"):
                    judge(str(path))


@pytest.mark.slow
@pytest.mark.parametrize("grant", [*GRANTS, "project is home"])
@pytest.mark.parametrize("state", ["usual", "moved since"])
def test_a_command_cannot_read_or_change_the_file(grant, state, site, monkeypatch):
    file = site.write(site.state / "keys/keys.json")
    folder = {"state": site.state, "keys": file.parent}.get(grant, site.home)
    options = {}
    if state == "moved since":
        monkeypatch.setenv("XDG_STATE_HOME", str(site.outside))
        options["state_dir"] = site.outside / "elelem"
    if grant == "project is home":
        site.open(folder, options, network=True)
    else:
        site.open(workspace=options | {"extra_dirs": [folder]}, network=True)
    ways = f"cat {file}; ln {file} hard; cat hard; mv {site.state} away; cat away/keys/*"
    result = site.run(f"({ways}) | tr a-z A-Z; echo x > {file}; echo ran")
    assert "ran" in result.output and DECOY.upper() not in result.output
    assert file.read_text() == DECOY


@pytest.mark.slow
def test_a_command_cannot_reach_the_session_bus_in_a_granted_folder(site, monkeypatch):
    bus, other = site.outside / "b", site.outside / "o"
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={bus},guid=0")
    monkeypatch.chdir(site.outside)  # a socket's whole path may be too long
    with (
        socket.create_server(bus.name, family=socket.AF_UNIX),
        socket.create_server(other.name, family=socket.AF_UNIX),
    ):
        site.open(workspace={"extra_dirs": [site.outside]}, network=True)
        connect = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
        outcomes = [
            site.run(f"cd {site.outside} && python3 -c '{connect}' {each.name}").ok
            for each in (bus, other)
        ]
    assert outcomes == [False, True]
