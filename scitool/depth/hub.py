"""Getting files from Hugging Face, and building models from them. No code in those files is ever run."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scitool.core.errors import ScitoolError
from scitool.io.formats.stored import reading

CONFIG_NAME = "config.json"


@contextmanager
def quiet(*libraries: str) -> Iterator[None]:
    """Keep these libraries' logs, and all warnings, from the user."""
    loggers = {logger: logger.level for logger in map(logging.getLogger, libraries)}
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        for logger, level in loggers.items():
            logger.setLevel(level)


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    """Let `transformers` read a folder in silence, and turn any fault into one message."""
    from transformers.utils import logging as transformers_logging

    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        with reading(folder), quiet("transformers"):
            yield
    finally:
        if had_bars:
            transformers_logging.enable_progress_bar()


def read_config(folder: Path, subject: str) -> Any:
    """Return a model's configuration. One that needs code from outside `transformers` is refused."""
    from transformers import CONFIG_MAPPING, AutoConfig

    def refuse_code(entries: dict[str, Any]) -> dict[str, Any]:
        # These make `transformers` download kernels, or import other packages, whatever `trust_remote_code` says.
        for key, value in entries.items():
            names_kernel = "_implementation" in key and value not in (None, "eager", "sdpa")
            if names_kernel or (value and key in ("quantization_config", "use_timm_backbone")):
                raise ScitoolError(
                    f"{subject} asks for other code, by {key}, and scitool runs none. Use another model."
                )
        return entries

    with loading(folder):
        kind = json.loads((folder / CONFIG_NAME).read_bytes(), object_hook=refuse_code).get("model_type")
        if kind not in CONFIG_MAPPING:
            raise ScitoolError(
                f"{subject} is a model of type {kind}, which transformers does not know, and scitool runs no code that "
                "comes with a model. Upgrade transformers, or use a model in its format."
            )
        return AutoConfig.from_pretrained(folder, trust_remote_code=False)
