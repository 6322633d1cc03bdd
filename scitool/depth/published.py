"""Published depth models, run by `transformers` from Hugging Face or from a folder."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from scitool.core.arrays import Array, as_floats
from scitool.core.devices import without_tf32
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.depth.hub import CONFIG_NAME, loading, quiet, read_config
from scitool.depth.network import Output, Prediction, View
from scitool.depth.pictures import resized
from scitool.io.hashes import sha256_of_files
from scitool.weights.checkpoint import WEIGHTS_ENDINGS

_PROCESSOR_NAME = "preprocessor_config.json"
_WEIGHTS_PATTERNS = ("model*.safetensors*", "pytorch_model*.bin*")  # A pickle is read as tensors only.
_UNUSED_TENSORS = ("mask_token", "fusion_stage.layers.0.residual_layer1.")  # Published files may lack them.
_WIDEST_RATIO = 100  # Of a relative map's farthest depth to its nearest, since the sky's disparity is zero.
_LEAST_METRES = 0.001
_FOCAL_PER_DIAGONAL = 0.65  # An ordinary lens: 63° across a 4:3 picture.
_LONGEST_SIDE = 2048  # Every model scales a picture down further, except one that would run out of memory.
# Models with a fixed input size whose processors need torchvision: the default side, mean and spread.
_PLAIN_INPUTS = {"depth_pro": (1536, 0.5, 0.5), "tipsv2_dpt": (448, 0.0, 1.0)}


def is_published(weights: str) -> bool:
    """Return whether `weights` is a model's folder, or else OWNER/MODEL and no path on this computer."""
    path = Path(weights)
    if path.exists():
        return (path / CONFIG_NAME).is_file()
    is_name = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", weights, re.ASCII)
    return bool(is_name) and path.suffix.lower() not in WEIGHTS_ENDINGS


class PublishedNetwork:
    """This is a published depth model on a device, with its own way of preparing a picture."""

    precision, batch_size = "float32", 1

    def __init__(self, name: str, device: str) -> None:
        from transformers import MODEL_FOR_DEPTH_ESTIMATION_MAPPING, AutoModelForDepthEstimation

        self.published_name: str | None = name
        self._device, is_local = device, Path(name).exists()
        folder = Path(name) if is_local else _download(name, None, CONFIG_NAME, _PROCESSOR_NAME)
        if missing := [each for each in (CONFIG_NAME, _PROCESSOR_NAME) if not (folder / each).is_file()]:
            raise ScitoolError(f"{name} has no {missing[0]}. Use a depth model in the format of transformers.")
        config = read_config(folder, name)
        if type(config) not in MODEL_FOR_DEPTH_ESTIMATION_MAPPING or config.model_type == "chmv2":  # Heights of trees.
            raise ScitoolError(
                f"{name} is a {config.model_type} model, which gives no depth. Use a depth model, such as "
                "Intel/zoedepth-nyu-kitti."
            )
        self._kind, self.output = config.model_type, _output_of(config)
        files = _weights_files(name, folder, is_local)
        self.fingerprint = {"path": str(folder.resolve()), "sha256": sha256_of_files(files)}
        with loading(folder):
            self._prepare = _preparation(folder, self._kind)
            model, report = AutoModelForDepthEstimation.from_pretrained(
                folder,
                config=config,
                dtype=torch.float32,
                trust_remote_code=False,
                weights_only=True,
                output_loading_info=True,
            )
        if absent := sorted(key for key in report["missing_keys"] if not any(part in key for part in _UNUSED_TENSORS)):
            raise ScitoolError(f"{name} lacks the tensor {absent[0]}. Use a model that was trained for depth.")
        self._model = model.eval().to(device)

    def input_size(self, size: tuple[int, ...]) -> tuple[int, ...]:
        """Return a scene's own size, within a limit, since the model's processor scales it."""
        return tuple(max(1, round(side * min(1, _LONGEST_SIDE / max(size)))) for side in size)

    def predict(self, views: Iterable[View], scenery: str | None) -> Iterator[Prediction]:
        """Yield a prediction for each view, in order. A map that is not in metres has a median of 1."""
        if scenery is not None:
            raise ScitoolError(f"{self.published_name} has no heads to choose from. Leave out {option('scenery')}.")
        return map(self._predict, views)

    def _predict(self, view: View) -> Prediction:
        values, degrees = self._run(view.rgb)
        focal_px = view.focal_px or _FOCAL_PER_DIAGONAL * math.hypot(*view.size)
        if self._kind == "depth_pro":  # It gives the inverse depth for a lens as long as the picture is wide.
            if degrees and 0 < degrees < 180 and not view.focal_px:
                focal_px = view.size[1] / 2 / math.tan(math.radians(degrees) / 2)
            values = focal_px / view.size[1] / values.clip(1e-4, 1e4)
        if self.output == "metres":
            return Prediction(np.log(values.clip(_LEAST_METRES)), focal_px)
        logs = np.log(values.clip(max(float(values.max()) / _WIDEST_RATIO, 1e-30)))
        logs -= np.median(logs)
        return Prediction(-logs if self.output == "disparity" else logs, focal_px)

    def _run(self, rgb: Array) -> tuple[Array, float | None]:
        """Return the model's own map of a picture, and the field of view in degrees if it gives one."""
        try:
            with torch.inference_mode(), without_tf32(self._device), quiet("transformers"):
                outputs = self._model(pixel_values=self._prepare(rgb).to(self._device))
        except (ValueError, RuntimeError, ZeroDivisionError) as error:
            raise ScitoolError(
                f"{self.published_name} failed on a picture of {rgb.shape[1]}x{rgb.shape[0]} pixels "
                f"({str(error).partition(chr(10))[0]}). Use a picture of another size, or another model."
            ) from error
        values = as_floats(outputs.predicted_depth[0].cpu().numpy())
        if not np.isfinite(values).all():
            raise ScitoolError(f"{self.published_name} gave NaN or infinite values. Use another model.")
        degrees = getattr(outputs, "field_of_view", None)
        return values, None if degrees is None else float(degrees[0])


def _output_of(config: Any) -> Output:
    """Return what a model's map is. Only a model that is known to give metres is taken to."""
    kind = config.model_type
    if kind == "depth_anything":
        return "metres" if config.depth_estimation_type == "metric" else "disparity"
    if kind == "dpt":  # These are MiDaS, except for DINOv2's own depth heads.
        return "relative depth" if getattr(config.backbone_config, "model_type", "") == "dinov2" else "disparity"
    return "metres" if kind in ("zoedepth", "glpn", "depth_pro", "tipsv2_dpt") else "relative depth"


def _preparation(folder: Path, kind: str) -> Any:
    """Return a function that gives a picture's input tensor."""
    if kind in _PLAIN_INPUTS:
        stated, (side, mean, spread) = json.loads((folder / _PROCESSOR_NAME).read_bytes()), _PLAIN_INPUTS[kind]
        size = tuple(stated.get("size", {}).get(name, side) for name in ("height", "width"))
        means, spreads = (
            np.float32(stated.get(key) or each) for key, each in (("image_mean", mean), ("image_std", spread))
        )
        return lambda rgb: torch.from_numpy((resized(rgb, size) - means) / spreads).permute(2, 0, 1)[None]

    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False, backend="pil")

    if kind == "zoedepth":  # Its mirrored margins shrink the scene, which then reads too far.
        processor.do_pad = False

    def prepare(rgb: Array) -> torch.Tensor:
        levels = (rgb * 255 + 0.5).astype(np.uint8)
        return processor(levels, input_data_format="channels_last", return_tensors="pt").pixel_values.float()

    return prepare


def _weights_files(name: str, folder: Path, is_local: bool) -> list[Path]:
    for pattern in _WEIGHTS_PATTERNS:
        if not is_local:
            _download(name, folder.name, pattern)  # The cache names a folder after its revision.
        if files := sorted(folder.glob(pattern)):
            return files
    raise ScitoolError(f"{name} has no model.safetensors or pytorch_model.bin. Use a model that has its weights.")


class _DownloadBar(tqdm):
    """This progress bar shows only on a terminal, and leaves no line behind, as scitool's others do."""

    def __init__(self, *values: Any, name: str | None = None, **settings: Any) -> None:
        super().__init__(*values, **settings | {"disable": None, "leave": False})


def _download(name: str, revision: str | None, *patterns: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        with quiet("huggingface_hub"):
            return Path(
                snapshot_download(name, revision=revision, allow_patterns=list(patterns), tqdm_class=_DownloadBar)
            )
    except Exception as error:  # Each HTTP library has its own.
        raise ScitoolError(
            f"{name} is no file here, and could not be downloaded from Hugging Face ({type(error).__name__}). Check "
            f"the name. Or copy the files of https://huggingface.co/{name} to a folder, and give that with "
            f"{option('weights')}."
        ) from error
