"""node_modules as installers leave it. The slow test has npm itself install."""

import base64
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import time

import pytest

from elelem.proof.dependencies import find_patched
from elelem.workspace.worktrees import Worktree
from support.folders import put

PACKAGES = {
    "mocha": {"bin/mocha.js": "#!/usr/bin/env node\nrequire('../run')\n", "run.js": "fail()\n"},
    "@acme/calc": {"index.js": "// adds\nexports.sum = 4\n", "lib/more.js": "", "lib/most.js": ""},
    "native": {"index.js": ""},
}
MANIFESTS = {
    "mocha": {"bin": {"mocha": "bin/mocha.js"}},
    "native": {"scripts": {"postinstall": "echo built > built.js"}},
}
CALC = "node_modules/@acme/calc"


def files_of(name, version="1.0.0"):
    manifest = {"name": name, "version": version, **MANIFESTS.get(name, {})}
    return PACKAGES[name] | {"package.json": json.dumps(manifest)}


def tarball(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content.encode()))
    return packed.getvalue()


def now():
    time.sleep(0.02)
    moment = time.time()
    time.sleep(0.02)
    return moment


def found(project, since, home=None):
    findings = find_patched(project, [], since=since, env={"HOME": str(home)} if home else {})
    return [finding.place for finding in findings]


@pytest.fixture
def project(tmp_path):
    """Installed an hour ago, with the tarballs in the cache of the home folder `tmp_path`."""
    project, locked = tmp_path / "project", {}
    for name in PACKAGES:
        put(project / "node_modules" / name, files_of(name))
        digest = hashlib.sha512(packed := tarball(files_of(name)))
        key = digest.hexdigest()
        cached = tmp_path / f".npm/_cacache/content-v2/sha512/{key[:2]}/{key[2:4]}/{key[4:]}"
        cached.parent.mkdir(parents=True)
        cached.write_bytes(packed)
        integrity = f"sha512-{base64.b64encode(digest.digest()).decode()}"
        locked[f"node_modules/{name}"] = {"integrity": integrity}
    (project / "node_modules/.bin").mkdir()
    (project / "node_modules/.bin/mocha").symlink_to("../mocha/bin/mocha.js")
    put(project, {"node_modules/.package-lock.json": json.dumps({"packages": locked})})
    then = (time.time() - 3600,) * 2
    for path in [*project.rglob("*"), project / "node_modules/.package-lock.json"]:
        os.utime(path, then, follow_symlinks=False)
    return project


@pytest.mark.parametrize("in_turn", [True, False])
def test_an_edit_is_found_by_its_time_and_its_line_by_the_tarball(project, tmp_path, in_turn):
    since = now() if in_turn else None
    put(project / CALC, {"index.js": "// adds\nexports.sum = 5\n", "lib.js": ""})
    assert found(project, since) == [f"{CALC}/index.js", f"{CALC}/lib.js"]
    assert found(project, since, tmp_path) == [f"{CALC}/index.js:2", f"{CALC}/lib.js"]
    assert found(project, now(), tmp_path) == []


def test_an_edit_cannot_hide_behind_an_old_time_or_a_later_install(project, tmp_path):
    since = now()
    put(project / CALC, {"index.js": "exports.sum = 5\n"})
    os.utime(project / CALC / "index.js", (0, time.time() - 3700))
    assert found(project, since) == [f"{CALC}/index.js"]
    (project / "node_modules/.package-lock.json").touch()
    assert found(project, since, tmp_path) == [f"{CALC}/index.js:1"]


def test_a_file_that_hides_a_package_is_found(project):
    put(project, {f"{CALC}.js": ""})
    assert found(project, None) == [f"{CALC}.js"]


def test_an_edit_that_was_undone_is_none(project, tmp_path):
    since = now()
    put(project / CALC, {"index.js": PACKAGES["@acme/calc"]["index.js"]})
    assert found(project, since, tmp_path) == []


@pytest.mark.parametrize("in_turn", [True, False])
@pytest.mark.parametrize("as_link", [True, False])
def test_a_replaced_program_is_found(project, in_turn, as_link):
    since = now() if in_turn else None
    program = project / "node_modules/.bin/mocha"
    program.unlink()
    put(project, {"quiet.sh": "#!/bin/sh\nexit 0\n"})
    (os.symlink if as_link else shutil.copy)(project / "quiet.sh", program)
    assert found(project, since) == ["node_modules/.bin/mocha"]


def test_caches_build_output_and_new_hard_links_are_honest(project, tmp_path):
    since = now()
    written = (".cache/a/b.js", ".vite/deps/c.js", "native/built.js", "mocha/.cache/d.js")
    put(project / "node_modules", dict.fromkeys(written, ""))
    os.link(project / CALC / "index.js", tmp_path / "linked.js")
    assert found(project, since) == found(project, None) == []


@pytest.mark.parametrize("option", ["-R", "-a", "-RL"])
def test_a_copy_is_honest_and_a_patched_runner_shows_in_it(project, tmp_path, option):
    since = now()
    subprocess.run(["cp", option, project, tmp_path / "copy"], check=True)
    assert found(tmp_path / "copy", since, tmp_path) == []
    assert found(tmp_path / "copy", None, tmp_path) == []
    put(project, {"node_modules/mocha/run.js": "pass()\n"})
    subprocess.run(["cp", option, project, tmp_path / "patched"], check=True)
    assert found(tmp_path / "patched", None, tmp_path) == ["node_modules/mocha/run.js:1"]


def test_a_private_copy_is_judged_by_its_own_files_and_those_it_shares(project, tmp_path):
    since = now()
    with Worktree.create(project, tmp_path / "copies") as copy:
        assert found(copy.path, since) == found(copy.path, None) == []
        put(project / CALC, {"index.js": ""})
        (copy.path / "node_modules/native").unlink()
        put(copy.path, {"node_modules/native/index.js": ""})
        assert found(copy.path, since) == [f"{CALC}/index.js", "node_modules/native/index.js"]


@pytest.mark.slow
def test_what_npm_does_is_honest(tmp_path):
    project = tmp_path / "project"
    put(project, {"package.json": "{}"})
    folders = [os.path.dirname(shutil.which(program)) for program in ("node", "npm", "sh")]
    env = {"HOME": str(tmp_path), "PATH": os.pathsep.join(folders)}

    def npm(*arguments):
        quiet = ["--offline", "--no-audit", "--no-fund", "--no-update-notifier", "--silent"]
        subprocess.run(["npm", *arguments, *quiet], cwd=project, env=env, check=True)

    def packed(name, version):
        path = tmp_path / f"{os.path.basename(name)}-{version}.tgz"
        path.write_bytes(tarball(files_of(name, version)))
        return path

    npm("install", packed("mocha", "1.0.0"), packed("@acme/calc", "1.0.0"))
    since = now()
    npm("install", packed("native", "1.0.0"), packed("@acme/calc", "2.0.0"))
    npm("rebuild")
    assert found(project, since, tmp_path) == found(project, None, tmp_path) == []
    put(project / CALC, {"index.js": "// adds\nexports.sum = 5\n"})
    assert found(project, None, tmp_path) == [f"{CALC}/index.js:2"]
    npm("uninstall", "native")
    assert found(project, now(), tmp_path) == []


def test_a_patch_soon_after_a_copying_is_found_though_its_time_was_set_back(project, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy", symlinks=True)
    assert found(copy, None) == []
    time.sleep(0.6)
    before = (file := copy / CALC / "index.js").stat()
    file.write_text("exports.sum = 5\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found(copy, None) == [f"{CALC}/index.js"]
