"""What undo and redo must do, in terms of the project before and after each action.

It knows nothing of how elelem records a turn. Where the rules allow two outcomes it accepts both.
"""

import os

from .looking import differences, is_under, lines_in


class Violation(AssertionError):
    pass


def require(condition, rule, *evidence):
    if not condition:
        raise Violation(rule, *evidence)


def may_be_ignored(path):
    """By any `.gitignore` that the walk writes."""
    return any(name == "data" or name.endswith(".db") for name in path.split("/"))


def is_litter(path):
    return "elelem" in path


def is_a(kind, entry):
    return entry is not None and entry.kind == kind


class Work:
    """What a turn, an undo or a redo changed. Its opposite takes `changes` back."""

    def __init__(self):
        self._runs = {}  # path -> each (old, new) that nobody else came between
        self.was_killed = False
        self.unsure = set()  # changed by the user while no elelem was there to see who did it

    def add(self, before, after):
        for path, (old, new) in differences(before, after).items():
            if is_litter(path):
                continue
            runs = self._runs.setdefault(path, [])
            if runs and runs[-1][1] == old:
                old = runs.pop()[0]
            if old != new:
                runs.append((old, new))
        return self

    @property
    def changes(self):
        return {path: runs[-1] for path, runs in self._runs.items() if runs}

    @property
    def changes_files(self):
        return any(not path.endswith(".git") for path in self.changes)

    def is_shared(self, path):
        """Whether the user saved it between two of the agent's changes."""
        return len(self._runs.get(path, ())) > 1

    def check_report(self, files):
        """A folder in the report may stand for all that it holds."""
        changes, named = self.changes, dict(files)
        for path, (old, new) in changes.items():
            was, now = (is_a("file", side) or is_a("link", side) for side in (old, new))
            is_folded = any(path.startswith(name) for name in named if name.endswith("/"))
            if (was or now) and not (self.is_shared(path) or (is_folded and path not in named)):
                kind = "modified" if was and now else "added" if now else "deleted"
                require(named.get(path) == kind, "the report misses a change", path, kind, files)
        for name in named:
            path = name.rstrip("/")
            is_changed = path in changes or any(is_under(each, path) for each in changes)
            require(is_changed or ".git" in name.split("/"), "the report invents a change", name)

    def without_later_links(self, before, after):
        """`after` a reversal, but for the hard links that others have made to this work's files."""
        known = self.changes.keys() | self.unsure
        return {p: entry if p in known else before.get(p, entry) for p, entry in after.items()}

    def check_refusal(self, before, after, force, paths):
        require(before == after, "a refusal changed files", differences(before, after))
        is_doubted = self.unsure or self.was_killed
        has_reason = self._blocked(before) or (not force and (self._later(before) or is_doubted))
        repositories = {p: new for p, (_, new) in self.changes.items() if p.endswith(".git")}
        is_about_git = not force and all(".git" in path.split("/") for path in paths)
        has_git_run = any(before.get(path) != new for path, new in repositories.items())
        require(
            has_reason or has_git_run or (repositories and is_about_git), "refused with no reason"
        )

    def check_reversal(self, before, after, force, notes):
        changes, later = self.changes, self._later(before)
        for path in sorted({*before, *after, *changes}):
            now, result = before.get(path), after.get(path)
            evidence = path, f"changed: {changes.get(path)}", f"was {now}", f"is {result}"
            inside = [each for each in after if is_under(each, path)]
            if path.endswith(".git") or self._is_unsure(path):
                continue
            if path not in changes:
                is_made_for_others = now is None and inside
                is_hard_link = any((before.get(p), after.get(p)) == (now, result) for p in changes)
                is_excused = is_made_for_others or (is_hard_link and now and result)
                require(result == now or is_excused, "changed another's work", *evidence)
                continue
            old, _ = changes[path]
            if is_a("folder", result) and inside and old is None:
                continue  # it stays for what it holds
            if old and any(is_under(path, p) and after[p].kind != "folder" for p in after):
                is_told = "Not restored" in notes or "Left" in notes
                require(is_told or is_a("folder", old), "dropped in silence", *evidence)
            elif is_a("folder", now) and is_a("folder", old) and path in later:
                require(result in (now, old), "a folder was not left", *evidence)
            elif result != old and self._is_stranded(path, before):
                is_told = "Left" in notes or "Not restored" in notes
                require(is_told or result != now, "left in silence", *evidence)
            elif path in later and not force:
                is_folder = is_a("folder", now) and is_a("folder", changes[path][1])
                is_minor = may_be_ignored(path) or self._was_moved(path)
                require(is_folder or is_minor, "went on despite later work", *evidence)
                is_left = result == now and "Left" in notes
                require(is_left or now is None or is_folder, "overwrote later work", *evidence)
            elif self.is_shared(path) and is_a("file", old) and is_a("file", result):
                saved = lines_in([old]) - lines_in(new for _, new in self._runs[path][:-1])
                require(saved <= set(result.held), "a save between changes went", *evidence)
            else:
                require(result == old, "not taken back", *evidence)

    def check_refs(self, before, after, history_of):
        """After an undo, deleted and rewound refs and stashes are back, and new commits stay."""
        for path in [path for path in {*before, *self.changes} if path.endswith(".git")]:
            old, new = self.changes.get(path, (before.get(path),) * 2)
            now, result = (tree[path].held if path in tree else {} for tree in (before, after))
            if self._is_unsure(path) or self.is_shared(path):
                continue
            above = (path[:at] for at, letter in enumerate(path) if letter == "/")
            if any(is_a("file", after.get(folder)) for folder in above):
                continue  # a file is back in its folder's place, and a note sets it out
            if path not in self.changes:
                require(now == result, "changed another's refs", path, now, result)
            elif old and now == (new.held if new else {}):
                for name, commit in old.held.items():
                    tip = result.get(name)
                    is_back = tip == commit or (tip and commit in history_of(path, [tip]))
                    is_back = is_back or name.startswith("refs/elelem/")
                    require(is_back, "a ref did not come back", path, name, commit, result)
                for name, commit in now.items():
                    if old.held.get(name) in history_of(path, [commit]):
                        require(result[name] == commit, "a new commit went", path, name)

    def _later(self, now):
        """The paths that have changed since, other than back to how they were."""
        return {path for path, sides in self.changes.items() if now.get(path) not in sides}

    def _blocked(self, now):
        """Whether something that is not this work's stands where a file or its folder belongs."""
        changes = self.changes
        for path, (old, _) in changes.items():
            above = path
            while old and (above := os.path.dirname(above)):
                there = changes[above][0] if above in changes else now.get(above)
                is_kept = above in self._later(now) and not is_a("folder", now.get(above))
                if is_kept or (there and not is_a("folder", there)):
                    return True
            if old and not is_a("folder", old) and is_a("folder", now.get(path)):
                inside = (each for each in now if is_under(each, path))
                if any(each not in changes or each in self._later(now) for each in inside):
                    return True
        return False

    def _is_unsure(self, path):
        return any(path == p or is_under(path, p) or is_under(p, path) for p in self.unsure)

    def _ends_of_moves(self, path):
        """The other paths that got what this one had, or had what this one got."""
        had, got = (self._contents(path, side) for side in (0, 1))
        others = self.changes.keys() - {path}
        return {p for p in others if had & self._contents(p, 1) or got & self._contents(p, 0)}

    def _contents(self, path, side):
        return {run[side].checksum for run in self._runs[path] if is_a("file", run[side])}

    def _was_moved(self, path):
        return any(map(may_be_ignored, self._ends_of_moves(path)))

    def _is_stranded(self, path, now):
        """A moved file is not copied, so once either end has changed it stays, or goes as it is."""
        seen, pending = set(), {path}
        while pending:
            seen.add(each := pending.pop())
            pending |= self._ends_of_moves(each) - seen
        is_in_place = self._contents(path, 0) & self._contents(path, 1)  # only its mode has changed
        has_changed = any(
            now.get(end) != self.changes[end][1] or self.is_shared(end) or self._is_unsure(end)
            for end in seen - (set() if is_in_place else {path})
        )
        return has_changed and (self.was_killed or any(map(may_be_ignored, seen)))
