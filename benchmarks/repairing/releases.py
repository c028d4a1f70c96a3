"""What the tasks take from the package index, fetched once with pip."""

import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path, PurePosixPath

CACHE = Path(__file__).parents[2] / ".cache" / "repair"
TEST_TOOLS = ("pytest==8.3.5",)


@cache
def release(name, version):
    """The files of a source distribution, as bytes by path."""
    wanted = ("download", "--no-deps", "--no-binary", name, f"{name}=={version}", "--dest")
    [sdist] = _fetched(CACHE / "sdists" / f"{name}-{version}", wanted).iterdir()
    with tarfile.open(sdist) as archive:
        return {
            "/".join(PurePosixPath(member.name).parts[1:]): archive.extractfile(member).read()
            for member in archive
            if member.isfile() and ".." not in PurePosixPath(member.name).parts
        }


def test_tools():
    """A folder with pytest, to be copied into a virtual environment."""
    name = "-".join((sys.implementation.cache_tag, *TEST_TOOLS))
    return _fetched(CACHE / name, ("install", *TEST_TOOLS, "--target"))


def _fetched(folder, arguments):
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            command = [sys.executable, "-m", "pip", "--quiet", *arguments, f"{scratch}/new"]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"pip could not fetch {folder.name}:\n{done.stderr}")
            Path(scratch, "new").rename(folder)
    return folder
