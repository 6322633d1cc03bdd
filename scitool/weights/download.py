"""Published checkpoints that can be asked for by name. Each is fetched once, and only when a user names it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from scitool.core.errors import ScitoolError

_SERVER = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Download:
    """A file in a public repository, at a pinned commit, and the captures that it suits."""

    network: str
    repository: str
    commit: str
    path: str
    blob_id: str  # Git's name for the content.
    frames: int  # It takes gray snapshots of this many frames.

    @property
    def url(self) -> str:
        """The address that the file is fetched from."""
        return f"{_SERVER}/{self.repository}/{self.commit}/{self.path}"


DOWNLOADS = {
    "stformer-base": Download(
        network="stformer",
        repository="ucaswangls/STFormer",
        commit="59630253f779a3eaba38dd43201b3a82705bf99e",
        path="checkpoints/stformer_base.pth",
        blob_id="8519841ea466d77f1a0fb37a05f5253b99ef8b73",
        frames=8,
    )
}


def named_by(weights: Path | None) -> Download | None:
    """Return the download that a user means by these weights, or None if they mean a file."""
    if weights is None or weights.is_file():
        return None
    return DOWNLOADS.get(str(weights).lower().replace("_", "-"))


def blob_id(path: Path) -> str:
    """Return the name that Git gives to a file's content."""
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()


def fetch(download: Download) -> Path:
    """Return the checked file in the user's cache, and download it first if it is not there."""
    import pooch

    cached = pooch.os_cache("scitool") / Path(download.path).name
    remedy = f"On a machine that is online, get {download.url}, and copy it to {cached}."

    def transfer(url: str, scratch: str, caller: object) -> None:
        pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)(url, scratch, caller)
        if blob_id(Path(scratch)) != download.blob_id:
            raise ScitoolError(f"What arrived is not the authors' {cached.name}, so it is not kept. {remedy}")

    pooch.get_logger().setLevel("WARNING")  # It would advise adding a hash that we check in another way.
    try:
        pooch.retrieve(download.url, None, cached.name, cached.parent, downloader=transfer)
    except OSError as error:  # The errors of the requests library are among these.
        raise ScitoolError(f"{cached.name} could not be downloaded ({type(error).__name__}). {remedy}") from error
    if blob_id(cached) != download.blob_id:
        raise ScitoolError(f"{cached} is damaged, or is not the authors' file. Delete it to have it fetched again.")
    return cached
