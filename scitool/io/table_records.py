"""The record of a CSV table. It lies beside the table, as TABLE.csv.json, so that the table stays plain CSV."""

import json
from collections.abc import Iterable
from pathlib import Path

from scitool.core.errors import ScitoolError, warn
from scitool.io.formats import check_file
from scitool.io.formats.stored import reading
from scitool.io.hashes import sha256_of
from scitool.io.outputs import check_outputs, staged
from scitool.io.records import Record, parse_record

_HASH_KEY = "table_sha256"


def beside(table: Path) -> Path:
    """Return the path of a table's record."""
    return table.with_name(f"{table.name}.json")


def check(table: Path, inputs: Iterable[Path], force: bool) -> None:
    """Refuse a table whose record would replace another file. The record of a deleted table may be replaced."""
    path = beside(table)
    with reading(path):
        is_record = path.is_file() and _HASH_KEY.encode() in path.read_bytes()
    check_outputs([path], inputs, force or is_record)


def write(table: Path, record: Record) -> None:
    """Write the record of a finished table, with the table's hash. Call `check` before making the table."""
    fields = json.loads(record.text()) | {_HASH_KEY: sha256_of(table)}
    with staged(beside(table), force=True) as (file,):
        file.write_text(json.dumps(fields, indent=2) + "\n", "utf-8")


def read(table: Path) -> Record:
    """Return a table's record, and warn if the table has changed since."""
    check_file(table)
    path = beside(table)
    if not path.is_file():
        raise ScitoolError(
            f"{table} has no record, which would be {path}. Put that beside it, or make the table again."
        )
    with reading(path):
        fields = json.loads(path.read_text("utf-8-sig"))
        if fields[_HASH_KEY] != sha256_of(table):
            warn(f"{table} has changed since its record was written, so the record may not describe it.")
        return parse_record(fields, path)
