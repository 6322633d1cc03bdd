"""Video files, through the FFmpeg inside PyAV."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from scitool.core import limits
from scitool.core.arrays import Array
from scitool.io.formats.stored import Container, Index, Stated, Stored

# Naming the containers keeps FFmpeg from following a playlist that only has a video's ending.
_OPTIONS = {"format_whitelist": "mov,mp4,avi,matroska,webm,gif"}
_MAX_MISSING_FRAMES = 1.5  # The last frame may have no stated duration.
_UNSTATED_LENGTH = 2**32 - 1  # Of an AVI that was written to a pipe.


def read(path: Path) -> Container:
    with path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        stream = video.streams.video[0]
        limits.check_stack((stream.frames, stream.height, stream.width), str(path))
        is_gif = video.format.name == "gif"
        count, decode = (stream.frames, _decode_gif) if is_gif else (_count_frames(video), _decode)
        _check_ending(path, video.format.name)
    first, turns = next(decode(path)), _quarter_turns(path)
    frames, position = decode(path), 0

    def fetch(index: Index) -> Array:
        nonlocal frames, position
        start, stop, _ = index[0].indices(count)
        if start < position:
            frames, position = decode(path), 0
        chunk = [frame[index[1:]] for frame in islice(frames, start - position, stop - position)]
        if len(chunk) < stop - start:
            raise ValueError(f"only {start + len(chunk)} of {count} frames decode")
        position = stop
        return np.stack(chunk)

    stored = Stored(path, "", (count, *first.shape), first.dtype, "pictures", fetch)
    return Container(path, "video", [stored], stated=Stated(quarter_turns=turns))


def _quarter_turns(path: Path) -> int:
    with path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        return round(next(video.decode(video=0)).rotation / 90) % 4


def _count_frames(video: Any) -> int:
    """FFmpeg reads a file that was cut off as a shorter one, so what is there is held against the header."""
    stream, count, packets, end = video.streams.video[0], 0, 0, 0.0
    for packet in video.demux():
        if packet.size and packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.size and packet.stream.index == stream.index:
            packets += 1
            count += not packet.is_discard
    if packets < stream.frames and video.format.name != "avi":  # AVI also counts dropped frames.
        raise ValueError(f"{packets} of {stream.frames} frames are there")
    if "matroska" in video.format.name and video.duration:
        declared = video.duration / av.time_base
        if declared - end > _MAX_MISSING_FRAMES * end / max(packets, 1):
            raise ValueError(f"{end:.3g} of its {declared:.3g} seconds are there")
    return count


def _check_ending(path: Path, kind: str) -> None:
    """AVI states its length in bytes, and GIF has a closing mark."""
    length = path.stat().st_size
    with path.open("rb") as file:
        if kind == "gif":
            file.seek(max(length - 64, 0))
            if b"\0;" not in file.read():
                raise ValueError("its end is missing")
        while kind == "avi" and (header := file.read(8)).startswith(b"RIFF"):
            stated = int.from_bytes(header[4:], "little")
            if stated != _UNSTATED_LENGTH and file.tell() + stated > length:
                raise ValueError("its end is missing")
            file.seek(stated + stated % 2, 1)


def _decode(path: Path) -> Iterator[Array]:
    with path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        for frame in video.decode(video=0):
            bits = frame.format.components[0].bits
            depth = f"{min(bits, 16)}le" if bits > 8 else ""
            colours = "gray" if frame.format.name.startswith("gray") else "gbrp" if depth else "rgb24"
            yield frame.to_ndarray(format=colours + depth)  # As RGB, whichever order the planes have.


def _decode_gif(path: Path) -> Iterator[Array]:
    """Through Pillow, since FFmpeg takes frames that state no delay for one."""
    from PIL import Image, ImageSequence

    with Image.open(path, formats=["GIF"]) as gif:
        for frame in ImageSequence.Iterator(gif):
            yield np.asarray(frame.convert("RGB"))


def write_mp4(path: Path, pictures: Iterable[Array], fps: float) -> None:
    """H.264 in 4:2:0, which every player opens. That needs even sides, so an odd one gains a pixel."""
    with av.open(f"file:{path}", "w", format="mp4") as video:
        rate = Fraction(fps).limit_denominator(1001)
        stream = video.add_stream("libx264", rate, {"crf": "16", "preset": "veryfast"})
        for number, picture in enumerate(pictures):
            even = np.pad(picture, ((0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)), mode="edge")
            if number == 0:
                stream.height, stream.width, stream.pix_fmt = even.shape[0], even.shape[1], "yuv420p"
                stream.codec_context.colorspace = 6  # BT.601, as converted; players guess BT.709 for large frames.
            video.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        video.mux(stream.encode())


def write_gif(path: Path, pictures: Iterable[Array], fps: float) -> None:
    """Through FFmpeg, since Pillow's writer holds every frame in memory."""
    from PIL import Image

    with av.open(f"file:{path}", "w", format="gif") as video:
        # GIF counts in hundredths of a second, and browsers slow down anything under two.
        stream: Any = video.add_stream("gif", Fraction(100, max(2, round(100 / fps))))
        for number, picture in enumerate(pictures):
            if number == 0:
                stream.height, stream.width, stream.pix_fmt = *picture.shape[:2], "pal8"
            indexed = Image.fromarray(picture).quantize(255)
            palette = np.full((256, 4), 255, np.uint8)
            colours = np.reshape(indexed.getpalette() or [], (-1, 3))
            palette[: len(colours), 1:] = colours
            video.mux(stream.encode(av.VideoFrame.from_ndarray((np.asarray(indexed), palette), format="pal8")))  # type: ignore[arg-type]
        video.mux(stream.encode())
