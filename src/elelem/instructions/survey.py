"""The instruction files, for `doctor`."""

from elelem.host.consent import workspace_under_rules
from elelem.host.host import Host
from elelem.host.setup_folders import SetupItem
from elelem.instructions.places import project_files, users_files
from elelem.instructions.reading import InstructionReader


def survey(host: Host) -> list[SetupItem]:
    reader = InstructionReader(workspace_under_rules(host.root, host.settings))
    users = users_files(host.user_dir.parent, host.root) if host.user_dirs else []
    reader.sections([*users, *project_files(host.root)])
    return reader.items
