"""What `doctor` says of the skills, commands and sub-agents."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from elelem.host.consent import workspace_under_rules
from elelem.host.host import Host
from elelem.host.setup_folders import SetupItem
from elelem.skills.commands import BUILT_IN, slash_name
from elelem.skills.finding import Finder
from elelem.skills.reading import Document, DocumentKind
from elelem.skills.subagents import problems_of
from elelem.skills.tool_lists import listed_tools, rules_of
from elelem.skills.using import NEEDS_TRUST, may_loosen


def survey(host: Host, kind: DocumentKind) -> list[SetupItem]:
    workspace = workspace_under_rules(host.root, host.settings)
    finder, items = Finder(host, workspace), []
    skills = Finder(host, workspace).find("skill")
    for each in finder.find(kind).values():
        if each.kind == "command" and (skill := skills.get(each.name.lower())):
            items.append(SetupItem(each.path, each.title, f"is replaced by {skill.path}"))
            continue
        items.append(SetupItem(each.path, each.title))
        for problem in _problems(host, each, skills):
            items.append(SetupItem(each.path, f"part of {each.title}", problem))
    return [*items, *finder.replaced, *finder.skipped]


def _problems(host: Host, document: Document, skills: Collection[str]) -> Iterator[str]:
    if ignored := document.ignored_fields:
        yield f"elelem ignores {', '.join(ignored)}"
    if document.kind == "sub-agent":
        yield from problems_of(document, skills)
        listed = listed_tools(document, "tools") + listed_tools(document, "disallowedTools")
        if unknown := [each.written for each in listed if not each.is_known]:
            yield f"elelem has no tool for {', '.join(unknown)}"
        return
    rules, problems = rules_of(document, host.root, allows=True)
    yield from problems + rules_of(document, host.root, allows=False)[1]
    if rules and not may_loosen(host, document):
        yield NEEDS_TRUST
    if document.for_user and (clash := slash_name(document, BUILT_IN.__contains__)[1]):
        yield clash
