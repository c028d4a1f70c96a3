"""Unpack a release's stores as if it had written them in another folder.

Nothing here comes from elelem. The names that a release derives from a project's path are part of
its format, so a later release that derives others must fail the tests.
"""

import hashlib
import json
import os
import sqlite3
import tarfile
import zlib
from contextlib import closing

from promises.stores.scenes import NEUTRAL_FOLDER

WAITING_TO_BE_WRITTEN = "notes.txt", "child.txt"


def unpack(archive, user):
    """Fills the user's home folder and project. Gives what the release said of them."""
    folder = user.project.parent
    with tarfile.open(archive) as files:
        files.extraction_filter = lambda member, path: member  # keep the modes as they are
        files.extractall(folder)

    state = user.home / ".local/state/elelem"
    for database in state.glob("*.db"):
        replace_in_database(database, str(NEUTRAL_FOLDER), str(folder))
    if (state / "state.db").exists():
        for name in WAITING_TO_BE_WRITTEN:
            old, new = NEUTRAL_FOLDER / "project" / name, user.project / name
            replace_in_database(state / "state.db", checksum_of(old), checksum_of(new))
    before, after = folder_names(NEUTRAL_FOLDER / "project"), folder_names(user.project)
    for old, new in zip(before, after, strict=True):
        if (state / old).exists():
            (state / old).rename(state / new)

    expected = archive.with_name(archive.name.replace(".tar.gz", ".json")).read_text()
    return json.loads(expected.replace(str(NEUTRAL_FOLDER), str(folder)))


def checksum_of(path):
    """How a conversation notes, in JSON, the file to which a waiting call leads."""
    spelt = f"((PosixPath({str(path)!a}),),)"
    return f'"{zlib.crc32(spelt.encode()):x}"'


def folder_names(project):
    path = os.fsencode(project)
    return (
        f"projects/{zlib.crc32(path):08x}{zlib.adler32(path):08x}",
        f"delegates/{hashlib.sha256(path).hexdigest()[:16]}",
    )


def replace_in_database(path, old, new):
    with closing(sqlite3.connect(path)) as database, database:
        query = """
            SELECT tables.name, columns.name
            FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
            WHERE tables.type = 'table'
        """
        for table, column in database.execute(query).fetchall():
            for kind in ("text", "blob"):
                database.execute(
                    f"""UPDATE "{table}" SET "{column}" = CAST(replace("{column}", ?, ?) AS {kind})
                    WHERE typeof("{column}") = ? AND instr(CAST("{column}" AS text), ?)""",
                    (old, new, kind, old),
                )
