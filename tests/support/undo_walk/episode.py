"""One project, from its first files until all that the user made has been found again."""

import os
import re
import subprocess
from random import Random

from .actions import Actions
from .driving import TELL, WAIT, Killed
from .looking import differences, history, is_under, lines_in, tree_of
from .model import Violation, Work, is_a, is_litter, require

GITCONFIG = """
[user]
name = Test User
email = t@example.com
[init]
defaultBranch = main
[gc]
auto = 0
"""
FIRST_FILES = """
printf 'data/\\n*.db\\n' > .gitignore; mkdir src data
for each in a src/a src/b data/a x.db; do echo user-$((900000 + (n += 1))) > $each; done
"""
FIRST_COMMIT = "git init -q --template=; git add -A; git commit -qm first"
OPPOSITE = {"undo": "redo", "redo": "undo"}
STEPS_BETWEEN_SEARCHES = 40


class Episode:
    """A step is a call, an edit by the user, a kill, an undo or a redo. `counts` gets each kind."""

    def __init__(self, worker, user, backend, seed, counts):
        self._worker, self._user, self._backend, self._counts = worker, user, backend, counts
        self._random = Random(seed)
        self._actions = Actions(self._random)
        self._tree = {}
        self._works = {}  # by the turn's label: its latest work, undo or redo
        self._next = {"undo": [], "redo": []}  # labels, the next one last
        self._owed = set()  # the lines and commits that the user has made, and not destroyed
        self._set_out = set()  # lines and commits in the folders that notes have named
        self._is_git_damaged = False  # by a command that was killed halfway
        self._steps, self._log = 0, []

    def run(self, steps):
        """Raises `Violation`, with a note of all that happened."""
        user = self._user
        (scratch := user.home / "scratch").mkdir()
        dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "1700000000 +0000")
        user.env |= dates | {"TMPDIR": str(scratch), "GIT_CONFIG_NOSYSTEM": "1"}
        user.write("~/.gitconfig", GITCONFIG)
        if self._backend != "none":
            user.write("~/.agents/elelem.toml", f'[shell]\nsandbox = "{self._backend}"\n')
        try:
            with self._worker.serving(user, self._backend):
                self._as_the_user(FIRST_FILES + FIRST_COMMIT * self._chance(0.75))
                while self._steps < steps:
                    until = min(steps, self._steps + STEPS_BETWEEN_SEARCHES)
                    while self._steps < until:
                        moves = self._turn, self._user_edits, self._undo, self._redo
                        self._random.choices(moves, (4, 4, 4, 2))[0]()
                    self._search()
        except Violation as violation:
            violation.add_note("\n".join(self._log))
            raise

    def _chance(self, odds):
        return self._random.random() < odds

    def _count(self, kind, *, is_step=True):
        self._counts[kind] += 1
        self._counts["steps"] += is_step
        self._steps += is_step

    def _look(self):
        """The project as it was when last looked at, and as it is."""
        before, self._tree = self._tree, tree_of(self._user.project)
        self._log += (
            f"      {p}: {a} -> {b}" for p, (a, b) in differences(before, self._tree).items()
        )
        return before, self._tree

    # The user.

    def _user_edits(self, when="between turns"):
        kind, command = self._actions.command("user", self._tree)
        self._count(f"user edit {when}")
        self._count(f"user: {kind}", is_step=False)
        return self._as_the_user(command)

    def _as_the_user(self, command):
        self._log.append(f"user: {command}")
        options = {"cwd": self._user.project, "env": self._user.env, "capture_output": True}
        subprocess.run(["bash", "-c", command], **options)
        before, after = self._look()
        changed = differences(before, after)
        was, now = (lines_in(tree.get(path) for path in changed) for tree in (before, after))
        self._owed -= was - now
        self._owed |= {line for line in now - lines_in(before.values()) if line in command}
        self._owed |= now if not before else set()
        if re.search(r"commit|stash", command):
            made = _tips(after) - _tips(before)
            self._owed |= made - self._still_missing(made)
        return before, after

    # The agent.

    def _turn(self):
        label, work = f"turn {len(self._works)}", Work()
        self._works[label] = work
        self._log.append(label)
        self._count("turns", is_step=False)
        self._worker.ask(do="turn", label=label)
        try:
            for _ in range(self._random.choice((1, 1, 2, 3, 5))):
                self._random.choices((self._command, self._file_tool), (3, 1))[0](work)
                if self._chance(0.25):
                    self._user_edits("between calls")
                if self._chance(0.01):
                    self._worker.kill()
            is_late = self._chance(0.08) and self._background(work)
            report = self._worker.ask(fuse=self._fuse(0.02, 6))
        except Killed:
            self._after_a_kill(work)
        else:
            self._log.append(f"  reported {report}")
            require(self._look()[0] == self._tree, "the end of a turn changed files")
            work.check_report(report["files"])
            if is_late:
                self._let_the_background_work(work)
                self._worker.close_session()
        self._next["undo"].append(label)
        self._check_lists()

    def _fuse(self, odds, longest):
        return self._random.randint(1, longest) if self._chance(odds) else 0

    def _call(self, tool, fuse=0, **arguments):
        self._log.append(f"  {tool} {arguments}" + f", with a fuse of {fuse}" * bool(fuse))
        answer = self._worker.ask(tool=tool, arguments=arguments, fuse=fuse)
        self._log.append(f"    {str(answer)[:200]}")
        return answer

    def _commands(self):
        parts = []
        for _ in range(self._random.choice((1, 1, 2, 3))):
            kind, command = self._actions.command("agent", self._tree)
            self._count(f"agent: {kind}", is_step=False)
            parts.append(f"({command})")
        return "; ".join(parts)

    def _file_tool(self, work):
        tool, arguments = self._actions.tool_call(self._tree)
        self._count("file tool")
        self._worker.ask(tool="read", arguments={"path": arguments["path"]})
        self._call(tool, self._fuse(0.05, 10), **arguments)
        work.add(*self._look())

    def _command(self, work):
        self._count("command")
        first, start = self._commands(), self._tree
        if not self._chance(0.2):
            self._call("shell", self._fuse(0.05, 12), command=first)
            work.add(*self._look())
            return
        answer = self._call("shell", command=f"{first}; {TELL}; {WAIT}; {self._commands()}")
        require("paused" in answer, "a command did not run", answer)
        work.add(*self._look())
        if self._chance(0.15):
            self._worker.kill()
        # A save within moments of a command's own write to that file cannot be told from it.
        untouched = {path: entry for path, entry in start.items() if not _is_named(path, first)}
        path = self._actions.path(untouched, *["file"] * self._chance(0.5))
        is_free = path not in self._tree and is_a("folder", self._tree.get(os.path.dirname(path)))
        is_alone = is_a("file", self._tree.get(path)) and self._is_only_name(path)
        if "git" not in first and not _is_named(path, first) and (is_free or is_alone):
            self._count("user edit during a command")
            saved = self._actions.line("user")
            edit = self._as_the_user(f"echo {saved} {self._random.choice(('>', '>>'))} {path}")
            if self._backend == "none":  # a scan cannot tell who did it
                work.add(*edit)
                self._owed.discard(saved)
        self._worker.go_on()
        self._log.append(f"    {str(self._worker.hear())[:200]}")
        work.add(*self._look())

    def _is_only_name(self, path):
        has_links = any(entry.kind == "link" for entry in self._tree.values())
        return not has_links and (self._user.project / path).stat().st_nlink == 1

    def _background(self, work):
        """Whether the command is left waiting until the turn has ended."""
        self._count("background command")
        command = f"{WAIT}; {self._commands()}; {TELL}"
        self._call("shell", command=command, background=True)
        if self._backend != "none" and self._chance(0.5):  # scans are made only during turns
            return True
        self._let_the_background_work(work)
        return False

    def _let_the_background_work(self, work):
        self._log.append("  the background command goes on")
        self._worker.go_on()
        require("paused" in self._worker.hear(), "a background command did not run")
        work.add(*self._look())

    def _after_a_kill(self, work):
        self._count("kill in a turn")
        self._log.append("  killed")
        for lock in list(self._user.project.glob("**/.git/**/*.lock")):  # as git would advise
            lock.unlink()
        work.add(*self._look())
        work.was_killed = True
        self._is_git_damaged |= not all(map(self._is_sound, self._tree))
        if self._chance(0.3):
            work.unsure |= differences(*self._user_edits("after a kill")).keys()

    def _check_lists(self):
        """A turn that changed no file may be listed or not."""
        listed = self._worker.ask(do="list")
        changed = differences(*self._look())
        require(all(map(is_litter, changed)), "listing the turns changed files", changed)
        for way, labels in self._next.items():
            due = [each for each in labels if each in listed[way] or self._is_due(each)]
            require(listed[way] == due, f"the wrong turns are there to {way}", listed[way], due)
            self._next[way] = due
        self._require_no_litter()

    def _is_due(self, label):
        return self._works[label].changes_files and not self._works[label].unsure

    def _require_no_litter(self):
        litter = [path for path in self._tree if is_litter(path)]
        require(not litter, "elelem left files of its own", litter)

    # Going back and forth.

    def _undo(self):
        self._at_random("undo")

    def _redo(self):
        self._at_random("redo")

    def _at_random(self, way):
        if self._next[way]:
            force = self._chance(0.15)
            self._count(f"{way} --force" if force else way)
            if self._reverse(way, force, self._fuse(0.2, 20)) and self._chance(0.5):
                self._count(f"{way} --force")
                self._reverse(way, True, self._fuse(0.2, 20))

    def _reverse(self, way, force, fuse=0):
        """The paths that a refusal named, if it refused."""
        label = self._next[way][-1]
        work = self._works[label]
        self._log.append(f"{way} of {label}, force={force}, fuse={fuse}")
        while not (answer := self._ask_unless_killed(way, force, fuse)):
            if self._chance(0.25):
                return self._finish_after_an_edit(way, label)
            fuse = self._fuse(0.3, 10)
        before, after = self._look()
        self._require_no_litter()
        if "refused" in answer:
            self._count("refusals with --force" if force else "refusals", is_step=False)
            work.check_refusal(before, after, force, answer["refused"])
            return answer["refused"]
        work.check_reversal(before, after, force, " ".join(answer["notes"]))
        told = work.without_later_links(before, after)
        sides = (told, before) if way == "undo" else (before, told)  # both tell what the turn did
        Work().add(*sides).check_report(answer["files"])
        if way == "undo":
            work.check_refs(before, after, self._history)
        for path in differences(before, after).keys() & before.keys():
            is_sound = self._is_git_damaged or self._is_sound(path)
            require(is_sound, "a ref leads to missing objects", path)
        self._reversed(way, label, Work().add(before, told), answer)
        return None

    def _ask_unless_killed(self, way, force, fuse):
        try:
            answer = self._worker.ask(do=way, force=force, fuse=fuse)
        except Killed:
            self._count(f"kill in {way}")
            self._log.append(f"  killed by a fuse of {fuse}")
            return None
        self._log.append(f"  {answer}")
        return answer

    def _finish_after_an_edit(self, way, label):
        """The user saves something in the half-done project. The search judges the outcome."""
        done = Work().add(*self._look())
        edited = differences(*self._user_edits("after a kill")).keys()
        answer = self._ask_unless_killed(way, False, 0)
        if "refused" in answer:
            answer = self._ask_unless_killed(way, True, 0)
        if "refused" in answer:
            edited |= self._clear_away(answer["refused"])
            answer = self._ask_unless_killed(way, True, 0)
        require("refused" not in answer, "an interrupted undo cannot be finished", answer)
        done.add(*self._look())
        done.unsure = edited | self._works[label].changes.keys()
        self._reversed(way, label, done, answer)

    def _reversed(self, way, label, done, answer):
        require(answer["label"] == label, "took back the wrong turn", answer["label"], label)
        self._works[label] = done
        self._next[OPPOSITE[way]].append(self._next[way].pop())
        for folder in re.findall(r"content is in (\S+)\.", " ".join(answer["notes"])):
            self._set_out |= lines_in((tree := tree_of(folder)).values())
            for path, entry in tree.items():
                if entry.kind == "git" and entry.held:
                    self._set_out |= self._history(os.path.join(folder, path), entry.held.values())
        self._check_lists()

    def _is_sound(self, path):
        entry = self._tree.get(path)
        if not (is_a("git", entry) and entry.held):
            return True
        is_repository = (self._user.project / path / "HEAD").exists()
        return not is_repository or self._history(path, entry.held.values())

    def _history(self, path, tips):
        return history(self._user.project / path, tips, self._user.env)

    def _search(self):
        """Go to each thing that the user made, by undo and redo alone."""
        self._count("searches", is_step=False)
        self._count("lines and commits sought", is_step=False)
        self._counts["lines and commits sought"] += len(self._owed) - 1
        missing = self._still_missing(self._owed)
        self._log.append(f"search for {sorted(missing)}")
        for way in ("undo", "redo", "undo"):
            while missing and self._next[way]:
                self._count("undo and redo in searches", is_step=False)
                if self._reverse(way, False) and (obstacles := self._reverse(way, True)):
                    self._clear_away(obstacles)
                missing = self._still_missing(missing)
        require(not missing, "the user's work is out of reach", sorted(missing))

    def _still_missing(self, sought):
        missing = sought - lines_in(self._tree.values()) - self._set_out
        for path, entry in self._tree.items():
            if entry.kind == "git" and entry.held and any(len(each) == 40 for each in missing):
                missing -= self._history(path, entry.held.values())
        return missing

    def _clear_away(self, obstacles):
        """As a refusal advises. The user destroys what they hold."""
        tree, owed = self._tree, self._still_missing(self._owed)
        there = [path for path in obstacles if os.path.lexists(self._user.project / path)]
        require(there, "even --force refuses, and names nothing to move away", obstacles)
        self._as_the_user("rm -rf " + " ".join(there))
        if any(path.endswith(".git") for path in differences(tree, self._tree)):
            self._owed -= self._still_missing(self._owed) - owed
        return differences(tree, self._tree).keys()


def _tips(tree):
    return {tip for entry in tree.values() if entry.kind == "git" for tip in entry.held.values()}


def _is_named(path, command):
    words = re.findall(r"[\w./]+", command)
    return any(path == word or is_under(path, word) for word in words)
