"""Hashes of inputs, by which a result names what it was made from."""

import hashlib
from pathlib import Path

from scitool.io.formats.images import pictures_in
from scitool.io.formats.stored import reading


def sha256_of(path: Path) -> str:
    """Of a file's bytes, or of a folder's images in order."""
    digest = hashlib.sha256()
    for member in pictures_in(path) if path.is_dir() else [path]:
        with reading(member), member.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
