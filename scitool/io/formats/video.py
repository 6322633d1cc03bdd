"""Video files, through the FFmpeg inside PyAV."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import av
import numpy as np
from av.video.reformatter import ColorRange

from scitool.core import limits
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.io.formats.stored import Container, Index, Stated, Stored
from scitool.io.formats.time_stamps import cadence_of, frame_rate_of, without_rounding

# Naming the containers keeps FFmpeg from following a playlist that only has a video's ending.
_OPTIONS = {"format_whitelist": "mov,mp4,avi,matroska,webm,gif"}
_MAX_MISSING_FRAMES = 1.5  # The last frame may have no stated duration.
_UNSTATED_LENGTH = 2**32 - 1  # Of an AVI that was written to a pipe.
_FRAMES_SAMPLED = 16
_OVERSHOOT, _OVERSHOOT_SHARE = 12, 0.02  # In 8-bit levels, and of a frame's pixels.

# A video with no range tag is taken as limited, unless its values show that it uses the full range.
_Levels = Literal["as tagged", "full", "full gray"]


def read(path: Path) -> Container:
    """Open a video. Its frames are decoded in order, so reading backwards starts again from the first."""
    with path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        stream = video.streams.video[0]
        limits.check_stack((stream.frames, stream.codec_context.height, stream.codec_context.width), str(path))
        is_gif = video.format.name == "gif"
        count, times_ms = (stream.frames, None) if is_gif else _frame_stamps(video)
        _check_ending(path, video.format.name)
    turns, levels = _first_frames(path)
    decode = _decode_gif if is_gif else partial(_decode, levels=levels)
    first = next(decode(path))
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

    stored = Stored(path, "", (count, *first.shape), first.dtype, "pictures", fetch, times_ms=times_ms)
    return Container(path, "video", [stored], stated=Stated(frame_rate=frame_rate_of(times_ms), quarter_turns=turns))


def _first_frames(path: Path) -> tuple[int, _Levels]:
    """Return the quarter turns that make the video upright, and what its luma values mean."""
    with path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        codec, frames = video.streams.video[0].codec_context, video.decode(video=0)
        first = next(frames)
        turns = round(first.rotation / 90) % 4
        if not _is_planar_yuv(first) or first.color_range == ColorRange.MPEG:
            return turns, "as tagged"
        is_lossless = not codec.codec.lossy or codec.profile == "High 4:4:4 Predictive"
        if first.color_range == ColorRange.UNSPECIFIED:
            looked_at = islice(chain([first], frames), None if is_lossless else _FRAMES_SAMPLED)
            if not any(_exceeds_limited_range(frame, is_lossless) for frame in looked_at):
                return turns, "as tagged"
        return turns, "full gray" if is_lossless and _is_colourless(first) and np.ptp(_plane(first, 0)) else "full"


def _is_planar_yuv(frame: av.VideoFrame) -> bool:
    return frame.format.name.startswith("yuv") and frame.format.is_planar and not frame.format.is_big_endian


def _plane(frame: av.VideoFrame, number: int) -> Array:
    plane = frame.planes[number]
    values = np.frombuffer(plane, "u1" if frame.format.components[0].bits == 8 else "<u2")  # type: ignore[call-overload]
    return values.reshape(plane.height, -1)[:, : plane.width]


def _is_colourless(frame: av.VideoFrame) -> bool:
    return all(np.all(_plane(frame, number) == 2 ** (frame.format.components[0].bits - 1)) for number in (1, 2))


def _exceeds_limited_range(frame: av.VideoFrame, is_lossless: bool) -> bool:
    """Limited range is 16 to 235 in 8 bits. Lossy coding overshoots that a little at edges."""
    luma, margin = _plane(frame, 0) / 2 ** (frame.format.components[0].bits - 8), 0 if is_lossless else _OVERSHOOT
    return bool(np.mean((luma < 16 - margin) | (luma > 235 + margin)) > (0 if is_lossless else _OVERSHOOT_SHARE))


def _frame_stamps(video: Any) -> tuple[int, Array | None]:
    """Return the number of frames, and their times in milliseconds if they are unevenly spaced.

    An even rate is only for playback: high-speed cameras export at 25 or 30 frames a second, whatever they recorded.
    FFmpeg reads a file that was cut off as a shorter one, so what is there is held against the header.
    """
    stream, stamps, packets, end = video.streams.video[0], [], 0, 0.0
    for packet in video.demux():
        if packet.size and packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.size and packet.stream.index == stream.index:
            packets += 1
            if not packet.is_discard:
                stamps.append(packet.dts if video.format.name == "avi" else packet.pts)  # AVI stores only the former.
    if packets < stream.frames and video.format.name != "avi":  # AVI also counts dropped frames.
        raise ValueError(f"{packets} of {stream.frames} frames are there")
    if "matroska" in video.format.name and video.duration:
        declared = video.duration / av.time_base
        if declared - end > _MAX_MISSING_FRAMES * end / max(packets, 1):
            raise ValueError(f"{end:.3g} of its {declared:.3g} seconds are there")
    tick_ms = 1000 * float(stream.time_base)
    times_ms = without_rounding(
        np.sort(np.array(stamps, float)) * tick_ms, min(tick_ms, 1), float(stream.base_rate or 0)
    )
    cadence = cadence_of(times_ms)
    is_playback = not cadence or (cadence.is_even and cadence.exposure_numbers[-1] == len(stamps) - 1)
    return len(stamps), None if is_playback else times_ms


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


def _decode(path: Path, levels: _Levels) -> Iterator[Array]:
    with path.open("rb") as file, av.open(file, "r", options=_OPTIONS) as video:
        for frame in video.decode(video=0):
            bits = frame.format.components[0].bits
            depth = f"{min(bits, 16)}le" if bits > 8 else ""
            colours = "gray" if frame.format.name.startswith("gray") else "gbrp" if depth else "rgb24"
            if levels != "as tagged" and _is_colourless(frame):
                luma = _plane(frame, 0).copy()  # FFmpeg's conversion would round some values.
                yield luma if levels == "full gray" else np.dstack([luma] * 3)
            elif levels == "full gray":
                raise ScitoolError(f"{path} starts in gray and goes on in colour. Save the two parts as two videos.")
            else:
                if levels == "full":
                    frame.color_range = ColorRange.JPEG
                yield frame.to_ndarray(format=colours + depth)  # As RGB, whichever order the planes have.


def _decode_gif(path: Path) -> Iterator[Array]:
    """Decode through Pillow, since FFmpeg merges frames that state no delay."""
    from PIL import Image, ImageSequence

    with Image.open(path, formats=["GIF"]) as gif:
        for frame in ImageSequence.Iterator(gif):
            yield np.asarray(frame.convert("RGB"))


def write_mp4(path: Path, pictures: Iterable[Array], fps: float) -> None:
    """Write 8-bit RGB pictures as H.264 in 4:2:0, which every player opens. An odd side gains one pixel."""
    with av.open(f"file:{path}", "w", format="mp4") as video:
        rate = Fraction(fps).limit_denominator(1001)
        stream = video.add_stream("libx264", rate, {"crf": "16", "preset": "veryfast"})
        for number, picture in enumerate(pictures):
            even = np.pad(picture, ((0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)), mode="edge")
            if number == 0:
                codec = stream.codec_context
                codec.height, codec.width, codec.pix_fmt = even.shape[0], even.shape[1], "yuv420p"
                codec.color_range = ColorRange.MPEG
                codec.colorspace = 6  # BT.601, as converted; players guess BT.709 for large frames.
            video.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        video.mux(stream.encode())


def write_gif(path: Path, pictures: Iterable[Array], fps: float) -> None:
    """Write 8-bit RGB pictures as a GIF, through FFmpeg, since Pillow's writer holds every frame in memory."""
    from PIL import Image

    with av.open(f"file:{path}", "w", format="gif") as video:
        # GIF counts in hundredths of a second, and browsers slow down anything under two.
        stream: Any = video.add_stream("gif", Fraction(100, max(2, round(100 / fps))))
        for number, picture in enumerate(pictures):
            if number == 0:
                codec = stream.codec_context
                codec.height, codec.width, codec.pix_fmt = *picture.shape[:2], "pal8"
            indexed = Image.fromarray(picture).quantize(255)
            palette = np.full((256, 4), 255, np.uint8)
            colours = np.reshape(indexed.getpalette() or [], (-1, 3))
            palette[: len(colours), 1:] = colours
            video.mux(stream.encode(av.VideoFrame.from_ndarray((np.asarray(indexed), palette), format="pal8")))  # type: ignore[arg-type]
        video.mux(stream.encode())
