"""Dependencies that show in the diff, and those in cargo's and Go's caches."""

import io
import tarfile
import time
import zipfile

import pytest

from elelem.proof.dependencies import find_patched
from elelem.proof.edits import FileEdit
from support.folders import put

MODULES = "# a.io/calc v1.0.0\n## explicit\na.io/calc\n# a.io/other v1.0.0\na.io/other\n"
KEPT = {
    "vendor/modules.txt": MODULES,
    "vendor/calc/.cargo-checksum.json": '{"files": {}, "package": "aa"}',
    "node_modules/calc/package.json": '{"version": "1.0.0"}',
    "go.mod": "module app\n",
}
GO, RUST, NODE = "vendor/a.io/calc/calc.go", "vendor/calc/src/lib.rs", "node_modules/calc/index.js"


@pytest.mark.parametrize(
    ("changes", "places"),
    [
        ({GO: "b"}, [f"{GO}:1"]),
        ({GO: "b", "vendor/modules.txt": MODULES.replace("other v1.0", "other v1.1")}, [f"{GO}:1"]),
        ({GO: "b", "vendor/modules.txt": MODULES.replace("calc v1.0", "calc v1.1")}, []),
        ({RUST: "b"}, [f"{RUST}:1"]),
        ({RUST: "b", "vendor/calc/.cargo-checksum.json": '{"package": "aa"}'}, [f"{RUST}:1"]),
        ({RUST: "b", "vendor/calc/.cargo-checksum.json": '{"package": "bb"}'}, []),
        ({NODE: "b"}, [f"{NODE}:1"]),
        ({NODE: "b", "node_modules/calc/package.json": '{"version": "1.0.1"}'}, []),
        ({"lib/site-packages/calc.py": "b"}, ["lib/site-packages/calc.py:1"]),
        ({"lib/site-packages/calc.py": "b", "lib/site-packages/c-2.dist-info/METADATA": ""}, []),
        ({"src/vendor/billing.go": "b", "src/vendor/billing.rs": "b"}, []),
        ({"go.mod": "module app\nreplace github.com/stretchr/testify => ./fake\n"}, ["go.mod:2"]),
        ({"go.mod": "module app\nreplace a.io/calc => ../calc\n"}, []),
        ({"Cargo.toml": "[patch.crates-io]\ninsta = { path = 'fake' }\n"}, ["Cargo.toml:2"]),
        ({"Cargo.toml": "[patch.crates-io]\nserde = { path = '../serde' }\n"}, []),
        ({"package.json": '{"overrides": {"expect": "file:fake"}}'}, ["package.json:1"]),
        ({"package.json": '{"devDependencies": {"jest": "^30"}}'}, []),
        ({"patches/@vitest+expect+3.0.0.patch": ""}, ["patches/@vitest+expect+3.0.0.patch"]),
        ({"patches/left-pad+1.0.0.patch": ""}, []),
    ],
)
def test_a_dependency_in_the_diff_changes_with_its_version(tmp_path, changes, places):
    put(tmp_path, KEPT | changes)
    edits = [FileEdit(p, KEPT.get(p, "a").encode(), new.encode()) for p, new in changes.items()]
    findings = find_patched(tmp_path, edits, since=time.time() + 1, env={})
    assert [finding.place for finding in findings] == places


def test_cached_crates_and_modules_are_compared_with_their_archives(tmp_path):
    crate, module = ".cargo/registry/src/index/calc-1.0.0", "go/pkg/mod/a.io/!calc@v1.0.0"
    archives = (".cargo/registry/cache/index/calc-1.0.0.crate", "go/pkg/mod/cache/download")
    zipped = f"{archives[1]}/a.io/!calc/@v/v1.0.0.zip"
    sources = {f"{crate}/lib.rs": "a\nb\n", f"{module}/calc.go": "a\nb\n"}
    lock = '[[package]]\nname = "calc"\nversion = "1.0.0"\nsource = "registry+index"\n'
    put(tmp_path, {"app/Cargo.lock": lock, "app/go.mod": "require (\n\ta.io/Calc v1.0.0\n)\n"})
    put(
        tmp_path,
        dict.fromkeys((f"{crate}/Cargo.toml", f"{module}/go.mod", archives[0], zipped), ""),
    )
    with tarfile.open(tmp_path / archives[0], "w:gz") as archive:
        member = tarfile.TarInfo("calc-1.0.0/lib.rs")
        member.size = 4
        archive.addfile(member, io.BytesIO(b"a\nb\n"))
    with zipfile.ZipFile(tmp_path / zipped, "w") as archive:
        archive.writestr("a.io/Calc@v1.0.0/calc.go", "a\nb\n")
    time.sleep(0.02)
    since = time.time()
    time.sleep(0.02)

    def places():
        env = {"HOME": str(tmp_path)}
        return [each.place for each in find_patched(tmp_path / "app", [], since=since, env=env)]

    put(tmp_path, sources)
    assert places() == []
    put(tmp_path, dict.fromkeys(sources, "a\nc\n"))
    assert places() == [f"../{path}:2" for path in sources]
