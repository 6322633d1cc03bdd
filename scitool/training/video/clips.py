"""Loading a folder of videos and image sequences for training."""

import math
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from scitool.camera.bayer import to_gray
from scitool.camera.stack import Stack
from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError, warn
from scitool.io import formats
from scitool.io.discovery.source import open_frames
from scitool.io.formats import folders, images

MIN_FRAMES = 8
MIN_SIDE = 32
_PIECE_FRAMES = 48
_MAX_SHORT_SIDE = 540
_MAX_BYTES = 4 * 2**30
_MAX_READERS = 16


def find_clips(folder: Path) -> list[Path]:
    """Return the videos, array files and folders of images in a folder, at any depth."""
    found = []
    pictures = images.pictures_in(folder)
    is_sequence = folders.is_one_recording(folder)
    for path in images.listing(folder):
        if path.is_dir() and not path.is_symlink():
            found += [] if (path / "checkpoint.safetensors").exists() else find_clips(path)
        elif path.is_dir() or (
            path.suffix.lower() in formats.READABLE_ENDINGS and not (is_sequence and path in pictures)
        ):
            found.append(path)
    return [folder, *found] if is_sequence else found


def load_clips(folder: Path, colour: bool) -> dict[str, list[Array]]:
    """Return each usable clip by name, as uint8 pieces. Past the memory budget, they are spread along it."""
    if not folder.is_dir():
        raise ScitoolError(f"{folder} is not a folder. Give a folder of videos or image sequences.")
    paths = find_clips(folder)

    def load(path: Path) -> list[Array]:
        return _pieces(open_frames(str(path)), colour, _MAX_BYTES // len(paths))

    clips = {}
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_READERS)) as pool:
        loading = {path: pool.submit(load, path) for path in paths}
        for path in tqdm(paths, desc=f"reading {folder.name}", unit="clip", leave=False, disable=None):
            try:
                clips[path.relative_to(folder).as_posix()] = loading[path].result()
            except ScitoolError as error:
                warn(f"Skipped a clip: {error}")
    if not clips:
        raise ScitoolError(
            f"{folder} holds no usable clip. Put in videos, or folders of images, of at least {MIN_FRAMES} frames."
        )
    return clips


def _pieces(stack: Stack, colour: bool, budget: int) -> list[Array]:
    if len(stack) < MIN_FRAMES or min(stack.size) < MIN_SIDE:
        raise ScitoolError(
            f"{stack.label} is too short or too small: {len(stack)} frames of {stack.size[0]}x{stack.size[1]}. "
            f"A clip needs {MIN_FRAMES} frames and {MIN_SIDE} pixels a side."
        )
    if colour and not stack.is_colour:
        raise ScitoolError(f"{stack.label} is gray, and colour weights need colour clips.")
    shrink = min(1, _MAX_SHORT_SIDE / min(stack.size))
    height, width = (round(side * shrink) for side in stack.size)
    affordable = max(MIN_FRAMES, budget // (height * width * (3 if colour else 1)))
    length = min(_PIECE_FRAMES, len(stack), affordable)
    count = min(math.ceil(len(stack) / length), affordable // length)
    pieces = []
    for start in np.linspace(0, len(stack) - length, count).astype(int):
        frames = stack.span(start, start + length).frames()
        toned = (to_gray(frame) if stack.is_colour and not colour else frame for frame in frames)
        piece = np.stack([cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA) for frame in toned])
        if (white := piece.max()) > 0:
            piece *= 1 if 128 <= white <= 255 else 255 / white
            pieces.append(piece.clip(0).round().astype(np.uint8))
    if not pieces:
        raise ScitoolError(f"{stack.label} is black throughout.")
    return pieces


def load_split(
    data: Path, validation: Path | None, colour: bool
) -> tuple[dict[str, list[Array]], dict[str, list[Array]]]:
    """Return the training and validation clips. Without a folder for the latter, every tenth is held out."""
    clips = load_clips(data, colour)
    if validation:
        held_out = load_clips(validation, colour)
        taken = {(validation / name).resolve() for name in held_out}
        clips = {name: pieces for name, pieces in clips.items() if (data / name).resolve() not in taken}
    else:
        held_out = {name: clips.pop(name) for name in list(clips)[::-10]}
    if not clips:
        raise ScitoolError(
            f"{data} has no clip left to train on once {', '.join(held_out)} is held out for validation. "
            "Add another clip, or name a separate folder with --val."
        )
    return clips, held_out
