"""Gives a copy the use of the project's dependencies, and describes the result."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from elelem.workspace.copies import node_modules, virtualenvs
from elelem.workspace.copies.description import CopyDescription, describe
from elelem.workspace.editable_installs import editable_folders
from elelem.workspace.subpaths import inside
from elelem.workspace.trees.scan import is_virtualenv


def share(
    root: Path,
    top: Path,
    copy_top: Path,
    support: Path,
    found: Sequence[str],
    borrowed: Sequence[Path],
    env: Mapping[str, str],
) -> tuple[CopyDescription, list[Path]]:
    """`found` are dependency folders, from `top`, and `borrowed` the git objects that it uses.

    Also returns the folders that this made in the copy.
    """
    outer = describe(top)
    # Each folder of the copy that is to stand in for one of dependencies, and that one.
    sources = {copy_top / path: Path(os.path.realpath(top / path)) for path in found}
    for venv in virtualenvs.in_use(env):
        if outer:
            venv = Path(outer.translate(str(venv)))
        if venv.is_relative_to(top):
            if not os.path.lexists(target := copy_top / venv.relative_to(top)):
                sources[target] = venv
        elif venv not in sources.values():
            sources[support / f"venv-{len(sources)}"] = venv

    # What lies elsewhere is opened to commands by the rules for toolchains, or not at all.
    parts = {target: _dependencies_in(target) for target in sources}
    within = [s / part for t, s in sources.items() if top in s.parents for part in parts[t]]
    shared = [str(folder) for folder in (*within, *borrowed) if not _is_link_farm(folder)]
    elsewhere = {str(s): str(t) for t, s in sources.items() if top not in s.parents}
    # The project may also be installed into a Python that is no virtual environment.
    import_roots = [str(folder) for folder in (root, root / "src") if folder.is_dir()]
    import_roots += [folder for source in sources.values() for folder in editable_folders(source)]
    copy = CopyDescription(
        top=str(copy_top),
        support=str(support),
        originals=[str(top)],
        shared=shared,
        environments=elsewhere,
        python_hooks=[str(support / "python")],
        import_roots=[folder for folder in import_roots if inside(folder, str(top))],
        has_virtualenv=any(is_virtualenv(s) for t, s in sources.items() if copy_top in t.parents),
    )
    if outer:
        copy = _inheriting(copy, outer)
    _write_python_hook(copy)

    own_packages: dict[str, str] = {}
    for target, source in sorted(sources.items()):
        if is_virtualenv(source):
            virtualenvs.make_thin(source, target, copy)
        elif target.name == "node_modules" and source.name == "node_modules":
            own_packages = node_modules.make_thin(source, target, copy) | own_packages
        elif _is_link_farm(source):
            _copy_link_farm(source, target, copy)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.symlink_to(source)
    if own_packages:
        hook = support / "node_hook.cjs"
        hook.write_text(node_modules.hook_source(own_packages, copy))
        copy = replace(copy, node_hook=str(hook))
    return copy, [t / part for t in sources if inside(str(t), copy.top) for part in parts[t]]


def _dependencies_in(target: Path) -> tuple[str, ...]:
    """All of a folder, unless it is a virtual environment whose source is in the copy already."""
    return ("bin", "lib") if target.exists() else ("",)


def _inheriting(copy: CopyDescription, outer: CopyDescription) -> CopyDescription:
    stand_ins = {venv: copy.translate(thin) for venv, thin in outer.environments.items()}
    stand_ins |= {v: copy.environments[t] for v, t in stand_ins.items() if t in copy.environments}
    return replace(
        copy,
        originals=[*copy.originals, *outer.originals],
        shared=[*copy.shared, *outer.shared, outer.support],
        environments=copy.environments | stand_ins,
        import_roots=[*copy.import_roots, *outer.import_roots],
        python_hooks=[*copy.python_hooks, *outer.python_hooks],
    )


def _write_python_hook(copy: CopyDescription) -> None:
    source = Path(__file__).with_name("python_hook.py").read_text()
    call = f"install({copy.top!a}, {copy.originals!a}, {copy.shared!a}, {copy.python_hooks!a})"
    folder = Path(copy.python_hooks[0])
    folder.mkdir(parents=True)
    (folder / "sitecustomize.py").write_text(f"{source}\n\n{call}\n")


def _is_link_farm(folder: Path) -> bool:
    return folder.name.startswith("__editable__.")


def _copy_link_farm(source: Path, target: Path, copy: CopyDescription) -> None:
    shutil.copytree(source, target, symlinks=True)
    for link in [path for path in target.rglob("*") if path.is_symlink()]:
        meant = copy.twin(os.path.realpath(source / link.relative_to(target)))
        link.unlink()
        link.symlink_to(meant)
