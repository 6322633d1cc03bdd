"""The workflow of `cite`: a methods paragraph and its references, from a result's record."""

from scitool.core.errors import ScitoolError
from scitool.io import formats, table_records
from scitool.io.records import record_of
from scitool.workflows.cite.paragraph import Paragraph


def methods_of(spec: str) -> Paragraph:
    """Return the paragraph that says how the stack or table `spec` was made."""
    path = formats.split_spec(spec)[0]
    if path.name.lower().endswith(".csv.json"):
        path = path.with_suffix("")
    record = table_records.read(path) if path.suffix.lower() == ".csv" else record_of(formats.open_container(path))
    if not record:
        raise ScitoolError(
            f"{path} has no record of how it was made. Name a stack or a table as scitool wrote it: movies and "
            "pictures hold no record, and other programs drop it when they save."
        )
    return Paragraph(record, path)
