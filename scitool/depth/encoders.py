"""Pretrained encoders, from Hugging Face or a local folder."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn

from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.io.formats.stored import reading

_FILES = ("config.json", "model.safetensors")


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


@contextmanager
def _quiet(*libraries: str) -> Iterator[None]:
    loggers = {logger: logger.level for logger in map(logging.getLogger, libraries)}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


def fetch(published: Published) -> Path:
    """Return an encoder's folder in Hugging Face's cache, downloading it on first use."""
    from huggingface_hub import hf_hub_download

    try:
        with _quiet("huggingface_hub"):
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
    from transformers import AutoConfig, Dinov2Backbone, SwinBackbone
    from transformers.utils import logging as transformers_logging

    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        with reading(folder), _quiet("transformers"):
            config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
            if config.model_type not in ("dinov2", "swin"):
                raise ScitoolError(f"{folder} holds a {config.model_type} model. Use a DINOv2 or Swin encoder.")
            backbone: Any = Dinov2Backbone if config.model_type == "dinov2" else SwinBackbone
            encoder, loading = backbone.from_pretrained(str(folder), use_safetensors=True, output_loading_info=True)
    finally:
        if had_bars:
            transformers_logging.enable_progress_bar()
    if absent := [name for name in loading["missing_keys"] if "hidden_states_norms" not in name]:
        raise ScitoolError(f"{folder} lacks the tensor {absent[0]}. Copy {_FILES[1]} again.")
    for stage in list(getattr(encoder, "hidden_states_norms", ())):  # Swin's are untrained, and SideRT reads past them.
        encoder.hidden_states_norms[stage] = nn.Identity()
    return encoder.float().eval().requires_grad_(False)
