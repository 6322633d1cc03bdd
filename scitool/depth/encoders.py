"""Pretrained encoders, from Hugging Face or a local folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.depth.hub import CONFIG_NAME, loading, quiet, read_config

_FILES = (CONFIG_NAME, "model.safetensors")


@dataclass(frozen=True)
class Published:
    """A published encoder is a Hugging Face repository at one revision."""

    repository: str
    revision: str


ENCODERS = {
    "dinov2": Published("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "dinov2-base": Published("facebook/dinov2-base", "f9e44c814b77203eaa57a6bdbbd535f21ede1415"),
    "swin-t": Published("microsoft/swin-tiny-patch4-window7-224", "d00d478bfaf1f417d34a1186673ad4b4be264c51"),
    "swin-s": Published("microsoft/swin-small-patch4-window7-224", "main"),
    "swin-b": Published("microsoft/swin-base-patch4-window7-224", "20d6c26ef6455d36c0a78671d787c5da57513d4b"),
    "swin-l": Published("microsoft/swin-large-patch4-window7-224", "main"),
}


def fetch(published: Published) -> Path:
    """Return an encoder's folder in Hugging Face's cache, downloading it on first use."""
    from huggingface_hub import hf_hub_download

    try:
        with quiet("huggingface_hub"):
            paths = [hf_hub_download(published.repository, name, revision=published.revision) for name in _FILES]
    except Exception as error:  # Each HTTP library has its own.
        raise ScitoolError(
            f"The encoder {published.repository} could not be downloaded ({type(error).__name__}). On a machine "
            f"that is online, get {' and '.join(_FILES)} from https://huggingface.co/{published.repository}/tree/"
            f"{published.revision}, copy them to a folder here, and give that folder with {option('encoder')}."
        ) from error
    return Path(paths[0]).parent


def load_encoder(folder: Path) -> Any:
    """Load a DINOv2 or Swin encoder, frozen. No code or pickle from the folder is ever run."""
    if missing := [name for name in _FILES if not (folder / name).is_file()]:
        raise ScitoolError(f"{folder} has no {missing[0]}. An encoder's folder holds {' and '.join(_FILES)}.")
    from transformers import Dinov2Backbone, SwinBackbone

    kind = read_config(folder, str(folder)).model_type
    if kind not in ("dinov2", "swin"):
        raise ScitoolError(f"{folder} holds a {kind} model. Use a DINOv2 or Swin encoder.")
    with loading(folder):
        backbone: Any = Dinov2Backbone if kind == "dinov2" else SwinBackbone
        encoder, report = backbone.from_pretrained(str(folder), use_safetensors=True, output_loading_info=True)
    if absent := [name for name in report["missing_keys"] if "hidden_states_norms" not in name]:
        raise ScitoolError(f"{folder} lacks the tensor {absent[0]}. Copy {_FILES[1]} again.")
    for stage in list(getattr(encoder, "hidden_states_norms", ())):  # Swin's are untrained, and SideRT reads past them.
        encoder.hidden_states_norms[stage] = nn.Identity()
    return encoder.float().eval().requires_grad_(False)


def blocks_of(encoder: nn.Module) -> list[Any]:
    """Return an encoder's transformer blocks, in order."""
    return [each for each in encoder.modules() if type(each).__name__ in ("Dinov2Layer", "SwinLayer")]
