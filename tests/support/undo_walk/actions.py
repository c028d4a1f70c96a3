"""Random things to do to a project, for the agent and the user alike.

Every path is relative, and no link's target has `..` in it, so nothing can reach outside.
"""

import itertools
import os

from .looking import GATE, is_under

NAMES = ("a", "b", "c", "src", "lib", "data", "x.db", "y.db")
RULES = ("data/\\n*.db\\n", "data/\\n*.db\\n", "data\\n", "*.db\\n", "")
USERS = {
    "create": 6, "overwrite": 4, "append": 5, "replace": 2, "big": 1, "rm": 1, "rm -rf": 1, "mv": 1,
    "chmod": 1, "symlink": 0.5, "hard link": 0.3, "gitignore": 0.5, "nested repository": 0.5,
    "git commit": 2, "git branch": 1, "git stash": 0.7,
}  # fmt: skip
AGENTS = USERS | {
    "create": 3, "rm": 4, "rm -rf": 4, "mv": 6, "swap": 2, "change kind": 2, "hard link": 1,
    "symlink": 1, "gitignore": 1, "cp": 1, "mv to scratch": 0.5, "git branch -D": 1.5,
    "git reset --hard": 1.5, "git stash drop": 1, "git clean": 1, "git switch": 1, "git gc": 0.3,
    "rm -rf .git": 0.4,
}  # fmt: skip


class Actions:
    """Each line that is written is unique, and names its author."""

    def __init__(self, random):
        self._random, self._numbers = random, itertools.count(1)

    def line(self, who):
        return f"{who}-{next(self._numbers)}"

    def lines(self, who):
        return "".join(self.line(who) + "\n" for _ in range(self._random.choice((1, 1, 5))))

    def path(self, tree, *kinds):
        """One that exists, or else with no `kinds` a name in some folder."""
        if found := [path for path in sorted(tree) if tree[path].kind in kinds]:
            return self._random.choice(found)
        folders = [p for p in sorted(tree) if tree[p].kind == "folder" and p.count("/") < 2]
        folder = self._random.choice(["", "", self._random.choice(NAMES[3:6]), *folders])
        return os.path.join(folder, self._random.choice(NAMES))

    def command(self, who, tree):
        """Its kind, and a shell command, which may well fail."""
        weights = USERS if who == "user" else AGENTS
        [kind] = self._random.choices(list(weights), list(weights.values()))
        repositories = [os.path.dirname(path) for path in sorted(tree) if tree[path].kind == "git"]
        pick, text = self._random.choice, self.lines(who).replace("\n", "\\n")
        tree = {path: entry for path, entry in tree.items() if "/." not in "/" + path}
        file, new, name = self.path(tree, "file", "link"), self.path(tree), pick(("one", "two"))
        one, other = (self.path(tree, "file", "folder", "link") for _ in range(2))
        if who == "user" and any(top == one or is_under(top, one) for top in repositories):
            one = self.path(tree, "file") + "-absent"  # the user leaves repositories where they are
        make = f"mkdir -p ./{os.path.dirname(new)} &&"
        git = f"git -C ./{pick(repositories or [''])} --git-dir .git"
        is_folder = one in tree and tree[one].kind == "folder"
        return kind, {
            "create": f"{make} printf '{text}' > {new}",
            "overwrite": f"printf '{text}' > {file}",
            "append": f"printf '{text}' >> {file}",
            "replace": f"sed -i '{pick('1$')}s/.*/{self.line(who)}/' {file}",
            "big": f"{make} {{ printf '{text}'; head -c 1100000 /dev/zero; }} > {new}",
            "rm": f"rm {file}",
            "rm -rf": f"rm -rf {one}",
            "mv": f"{make} mv {one} {new}" if pick((0, 1, 1)) else f"mv {one} {other}",
            "swap": f"mv -T {one} spare && mv -T {other} {one}; mv -T spare {other}",
            "change kind": f"rm -rf {one}; "
            + pick((f"printf '{text}' > {one}", f"ln -s {pick(NAMES)} {one}", f"mkdir {one}")),
            "cp": f"{make} cp -r {one} {new}",
            "mv to scratch": f'mv {one} "$TMPDIR/{self.line("out")}"',
            "chmod": f"chmod {pick((700, 755) if is_folder else (700, 744, 755))} {one}",
            "symlink": f"{make} ln -sfn {pick(NAMES)} {new}",
            "hard link": f"{make} ln {file} {new}",
            "gitignore": f"printf '{pick(RULES)}' > .gitignore",
            "nested repository": f"mkdir -p {new} && cd {new} && git init -q --template= && "
            f"printf '{text}' >> a && git add a && git commit -qm {self.line('nested')}",
            "git commit": f"{git} add -A; {git} commit -qm {self.line('commit')}",
            "git branch": f"{git} branch {name}",
            "git switch": f"{git} switch -q {pick((name, 'main'))}",
            "git branch -D": f"{git} branch -D {name}",
            "git reset --hard": f"{git} reset -q --hard {pick(('HEAD', 'HEAD~', 'HEAD~'))}",
            "git stash": f"{git} stash -q {pick(('', '-u'))}",
            "git stash drop": f"{git} stash {pick(('drop', 'clear', 'pop'))}",
            "git clean": f"{git} clean -q{pick(('fd', 'fdx', 'ffdx'))} -e {GATE}",
            "git gc": f"{git} reflog expire --expire=now --all; {git} gc -q --prune=now",
            "rm -rf .git": f"cd ./{pick(repositories or [''])} && rm -rf .git"
            + pick(("", "; git init -q --template=")),
        }[kind]

    def tool_call(self, tree):
        path = self.path(tree, "file")
        if path in tree and tree[path].held and self._random.random() < 0.5:
            old = self._random.choice(tree[path].held) + "\n"
            return "edit", {"path": path, "old": old, "new": self.lines("agent")}
        path = self._random.choice([path, self.path(tree)]).replace(".gitignore", "a")
        return "write", {"path": path, "content": self.lines("agent")}
