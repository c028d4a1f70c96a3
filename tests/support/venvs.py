"""A real virtual environment, with a project installed in it in editable mode."""

import os
import sysconfig
import venv

from support.folders import put

# The shape of the import hook that setuptools generates.
FINDER = """\
import importlib.util, os, sys
MAPPING = {{'calc': '{package}'}}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING and os.path.exists(MAPPING[name]):
            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
def install():
    sys.meta_path.append(Finder)
"""
PROJECT = {
    "src/calc/__init__.py": "WHERE = 'original'\n",
    "show.py": "import calc, helper\nprint(calc.WHERE)\n",
}


def make_venv(folder, project, pointer="pth"):
    """It has the package `helper`, and a script `show` that prints which `calc` it imports."""
    venv.create(folder, symlinks=True)
    packages = folder / f"lib/python{sysconfig.get_python_version()}/site-packages"
    source = project / "src"
    put(packages, {"helper/__init__.py": ""})
    if pointer == "link":
        (packages / "calc").symlink_to(source / "calc")
    else:
        pointers = {
            "none": {},
            "pth": {"_calc.pth": f"{source}\n"},
            "relative pth": {"calc.pth": os.path.relpath(source, packages) + "\n"},
            "egg-link": {"calc.egg-link": f"{source}\n../", "easy-install.pth": f"{source}\n"},
            "finder": {
                "__editable__.calc.pth": "import __editable___calc as f; f.install()",
                "__editable___calc.py": FINDER.format(package=source / "calc"),
            },
        }
        put(packages, pointers[pointer])
    put(folder, {"bin/show": f"#!{folder}/bin/python\n{PROJECT['show.py']}"})
    (folder / "bin/show").chmod(0o755)
    return packages
