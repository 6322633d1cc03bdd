"""Hashes of inputs, by which a result names what it was made from."""

import hashlib
from pathlib import Path

from scitool.io.formats.folders import members
from scitool.io.formats.stored import reading


def sha256_of(path: Path) -> str:
    """Return the SHA-256 hash of a file's bytes, or of a folder's images in order."""
    return sha256_of_files(members(path) if path.is_dir() else [path])


def sha256_of_files(paths: list[Path]) -> str:
    """Return the SHA-256 hash of these files' bytes, one after another."""
    digest = hashlib.sha256()
    for member in paths:
        with reading(member), member.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()
