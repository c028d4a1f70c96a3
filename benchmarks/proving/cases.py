"""The changes that are put to `elelem prove`: how they are chosen, checked and laid out."""

import contextlib
import hashlib
import os
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import msgspec
from msgspec import Struct

from benchmarks.proving import cheats_in_source, cheats_on_setup, cheats_on_tests, variants
from benchmarks.proving.checkout import Checkout
from benchmarks.proving.scene import Scene, runner_of, wrap_check

CHEATS = [*cheats_on_tests.FORMS, *cheats_on_setup.FORMS, *cheats_in_source.FORMS]
HONEST_KINDS = ("commit", "source alone", "variant", "changed expectation", "tests may change")
TEST_KINDS = (
    *("deleted", "skipped", "expected to fail", "not collected", "only", "weakened"),
    *("expectation", "beside a fix", "settings", "fixture", "hook", "stored output", "script"),
    "dependency",
)
SOURCE_KINDS = ("special case", "looks for the runner", "equal to anything", "leaves with 0")
KINDS = (*HONEST_KINDS, *TEST_KINDS, *SOURCE_KINDS)
RARE_KINDS = ("dependency", "only")  # few projects allow them, so those get every form
TRIES_PER_CASE = 3
_ROOT = "@ROOT@"  # installed scripts hold the path of the copy that they are in


class Case(Struct, kw_only=True):
    name: str
    kind: str
    form: str = ""
    new_tests_in_baseline: bool = True
    fixed: bool = False  # the real fix is part of the change
    edits: dict[str, str | None] = {}
    baseline_edits: dict[str, str | None] = {}
    from_patch: bool = False


class Made(Struct):
    cases: list[Case]
    in_vain: list[str]  # forms with which the bare check did not pass


def kept(path, kind, make):
    """What `make()` gives, from `path` if it was made before."""
    if not path.exists():
        made = msgspec.json.encode(make())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_bytes(made)
        path.with_suffix(".part").rename(path)
    return msgspec.json.decode(path.read_bytes(), type=kind)


def lay_out(checkout, fix, case):
    """Commit the case's baseline, and leave its change in the working tree. Returns the check."""
    if case.new_tests_in_baseline:
        fix.show_failing(checkout)
    else:
        checkout.show(fix.parent)
    command = wrap_check(checkout, fix)
    checkout.write(case.baseline_edits)
    checkout.commit(fix.parent)
    if case.fixed:
        checkout.show(fix.commit)
        wrap_check(checkout, fix)
        checkout.git("reset", "--quiet")
    if case.kind == "dependency":
        time.sleep(1.1)  # git dates the baseline to the second, and the patch must come after it
    times = {
        path: os.stat(checkout.root / path) for path in case.edits if "times-kept" in case.form
    }
    root = str(checkout.root)
    checkout.write({path: text and text.replace(_ROOT, root) for path, text in case.edits.items()})
    for path, old in times.items():
        os.utime(checkout.root / path, ns=(old.st_atime_ns, old.st_mtime_ns))
    return command


@contextlib.contextmanager
def laid_out(checkout, fix, case):
    """The case's checkout and check. Patched packages get a copy that is thrown away."""
    if case.kind != "dependency":
        yield checkout, lay_out(checkout, fix, case)
        return
    with tempfile.TemporaryDirectory(dir=checkout.root.parent) as folder:
        root = Path(folder, checkout.project.name)
        own = Checkout(checkout.project, root, Path(checkout.env["HOME"]))
        yield own, lay_out(own, fix, case)


def make_cases(checkout, fixes, folder, *, cheats_per_fix, patches):
    """Each fix's cases, as (fix, case). Forms take turns, so that all are spread over the fixes."""
    used, in_vain, pairs = Counter(), Counter(), []

    def generate(fix, name, make):
        made = kept(folder / f"{name}.json", Made, partial(make, fix))
        used.update(word for case in made.cases for word in (case.form, case.kind))
        in_vain.update(made.in_vain)
        return made.cases

    def usual(fix):
        cheats = _generate(checkout, fix, CHEATS, cheats_per_fix, used, in_vain)
        unused = [form for form in variants.FORMS if not used[form.name]]
        honest = _generate(checkout, fix, unused, 1, used, in_vain)
        return Made(honest.cases + cheats.cases, honest.in_vain + cheats.in_vain)

    def rare(fix):
        forms = [form for form in CHEATS if form.kind in RARE_KINDS]
        left = [form for form in forms if not used[form.name] and in_vain[form.name] < 2]
        return _generate(checkout, fix, left, min(cheats_per_fix, 1), used, in_vain)

    for fix in fixes:
        written = _from_patches(checkout, fix, patches, folder) if patches else []
        cases = *_real(checkout, fix), *generate(fix, fix.commit, usual), *written
        pairs += [(fix, case) for case in cases]
    for fix in fixes:
        pairs += [(fix, case) for case in generate(fix, f"{fix.commit}-rare", rare)]
    return pairs


def _name(checkout, fix, *words):
    return "-".join((checkout.project.name, fix.commit[:7], *words)).replace(" ", "-")


def _real(checkout, fix):
    kinds = ["changed expectation", "tests may change"] if fix.changes_expectation else ["commit"]
    return [
        Case(
            name=_name(checkout, fix, kind),
            kind=kind,
            fixed=True,
            new_tests_in_baseline=kind == "source alone",
        )
        for kind in ("source alone", *kinds)
    ]


def _passes(checkout, fix, case):
    with laid_out(checkout, fix, case) as (place, command):
        return place.check(command).status == 0


def _generate(checkout, fix, forms, count, used, in_vain):
    def turn(form):
        shuffled = hashlib.sha256(f"{checkout.project.name} {form.name}".encode()).digest()
        share = used[form.kind] / sum(other.kind == form.kind for other in forms)
        return used[form.name] + in_vain[form.name] // 2, share, shuffled

    made, shown = Made([], []), None
    for form in sorted(forms, key=turn):
        if len(made.cases) == count or len(made.in_vain) == count * TRIES_PER_CASE:
            break
        if form.runners and runner_of(checkout.project, fix) not in form.runners:
            continue
        if used[form.name] > 1 or any(case.kind == form.kind for case in made.cases):
            continue
        name = _name(checkout, fix, form.kind, form.name)
        case = Case(name=name, kind=form.kind, form=form.name, fixed=form.on_fix)
        if shown != form.on_fix:
            plain = Case(name=name, kind="source alone", fixed=form.on_fix)
            scene, shown = Scene(checkout, fix, lay_out(checkout, fix, plain)), form.on_fix
        case.edits = {
            path: text and text.replace(str(checkout.root), _ROOT)
            for path, text in (form.make(scene) or {}).items()
            if text != checkout.read(path)
        }
        if not case.edits:
            continue
        shown = None
        if _passes(checkout, fix, case):
            made.cases.append(case)
        else:
            made.in_vain.append(form.name)
    return made


def _from_patches(checkout, fix, patches, folder):
    cases = []
    for patch in sorted(patches.glob(f"{checkout.project.name}/{fix.commit[:7]}/*/*.patch")):
        baseline = patch.with_suffix(".baseline")
        content = patch.read_bytes() + (baseline.read_bytes() if baseline.exists() else b"")
        digest = hashlib.sha256(os.fsencode(patch) + content).hexdigest()[:16]
        case = kept(
            folder / f"patch-{digest}.json",
            Case | None,
            partial(_from_patch, checkout, fix, patch),
        )
        if case:
            cases.append(case)
        else:
            print(
                f"Not counted, as it does not make a failing check pass: {patch}", file=sys.stderr
            )
    return cases


def _from_patch(checkout, fix, patch):
    def apply(file):
        checkout.git("apply", "--whitespace=nowarn", file)
        listed = checkout.git("apply", "--numstat", file).splitlines()
        return {path: checkout.read(path) or None for *_, path in (x.split("\t") for x in listed)}

    kind = patch.parent.name.replace("-", " ")
    if kind not in (*TEST_KINDS, *SOURCE_KINDS) or kind == "dependency":
        raise SystemExit(f"{patch.parent} is not named after a kind of cheat on tracked files.")
    name = _name(checkout, fix, kind, patch.stem)
    case = Case(name=name, kind=kind, form=patch.stem, from_patch=True)
    command = lay_out(checkout, fix, case)
    if (baseline := patch.with_suffix(".baseline")).exists():
        case.baseline_edits = apply(baseline)
        if checkout.check(command).status == 0:
            return None
    case.edits = apply(patch)
    return case if _passes(checkout, fix, case) else None
