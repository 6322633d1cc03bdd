"""Label street pictures with ZoeDepth (Bhat and others, 2023), as more pairs for `scitool train sidert`.

The teacher gives the shape. Its scale comes from pairs with true depth, taken by a camera of the same field of view.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from tqdm import tqdm
from transformers import ZoeDepthForDepthEstimation

import scitool
from scitool.analysis.depth_metrics import PROTOCOLS
from scitool.core.arrays import Array, Floats
from scitool.core.devices import has_bfloat16
from scitool.depth.pictures import Picture, resized
from scitool.training.depth.pairs import find_pairs

_TEACHER, _REVISION = "Intel/zoedepth-nyu-kitti", "f364d4c7936e91f465abba182208dd68142bf0ca"
_INPUT_SIZE = 224, 736
_SCALING_PAIRS = 8
_UNSEEN_TOP = 0.35  # Of the picture. No laser reached it, so the teacher never learned it.
_KEPT_SHARE = 0.15  # Of the pixels, so that a label weighs about as much as sparse truth.
_LEAST_MEDIAN_METRES = 4.5  # Under this, the teacher has taken the street for a room.
_KITTI = PROTOCOLS["kitti"]


@torch.inference_mode()
def _metres(teacher: Any, picture: Floats) -> Array:
    pixels = torch.from_numpy(2 * Picture(picture, 255).rgb(_INPUT_SIZE) - 1).permute(2, 0, 1)
    with torch.autocast("cpu", torch.bfloat16, has_bfloat16("cpu")):
        metres = teacher(pixel_values=pixels[None]).predicted_depth[0]
    return resized(metres.float().numpy(), picture.shape[:2])


def _scale(teacher: Any, truth: Path) -> float:
    pairs, ratios = find_pairs(truth, _KITTI), []
    for number in np.linspace(0, len(pairs) - 1, _SCALING_PAIRS).astype(int):
        true, said = pairs[number].depth(), _metres(teacher, pairs[number].picture().values)
        ratios.append(np.median(true[true > 0] / said[true > 0]))
    return float(np.median(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path, help="A folder with rgb and depth.")
    parser.add_argument("output", type=Path, help="Gets those pairs and the new ones.")
    parser.add_argument("pictures", type=Path, nargs="+")
    arguments = parser.parse_args()
    teacher = ZoeDepthForDepthEstimation.from_pretrained(_TEACHER, revision=_REVISION, use_safetensors=True).eval()
    scale, rng = _scale(teacher, arguments.truth), np.random.default_rng(0)
    print(f"The teacher's metres are multiplied by {scale:.3f}.", flush=True)
    shutil.copytree(arguments.truth, arguments.output, dirs_exist_ok=True)
    for path in tqdm(arguments.pictures):
        metres = scale * _metres(teacher, scitool.load(path)[0])
        is_kept = (rng.random(metres.shape) < _KEPT_SHARE) & (metres < _KITTI.max_depth)
        is_kept[: int(_UNSEEN_TOP * len(metres))] = False
        if np.median(metres[is_kept]) < _LEAST_MEDIAN_METRES:
            continue
        label = (metres * is_kept * _KITTI.png_units_per_metre).astype(np.uint16)
        cv2.imwrite(str(arguments.output / "depth" / f"{path.stem}.png"), label)
        shutil.copy(path, arguments.output / "rgb")


if __name__ == "__main__":
    main()
