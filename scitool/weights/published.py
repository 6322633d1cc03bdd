"""STFormer checkpoints as the authors publish them: PyTorch pickles, of which only tensors are ever loaded."""

import pickle
import warnings
from pathlib import Path
from typing import Any

import torch

from scitool.core.arrays import Array
from scitool.core.errors import ScitoolError
from scitool.core.wording import option
from scitool.io.formats.stored import reading


def read_tensors(path: Path) -> dict[str, Array]:
    """Return the tensors of a published file by name, without running any code from it."""
    with reading(path), warnings.catch_warnings(action="ignore", category=UserWarning):  # On the pickle's protocol.
        try:
            saved = torch.load(path, "cpu", weights_only=True)
        except pickle.UnpicklingError:
            raise ScitoolError(
                f"{path} is damaged, or holds Python objects, which could run code. "
                "Download it again, or use a file with only tensors, as torch.save(model.state_dict(), ...) writes."
            ) from None
        table: Any = saved.get("model_state_dict", saved.get("state_dict", saved)) if isinstance(saved, dict) else {}
        tensors = {
            name.removeprefix("module."): value.detach().float().numpy()
            for name, value in table.items()
            # The indices follow from the window and the frame count.
            if isinstance(value, torch.Tensor) and not name.endswith("relative_position_index")
        }
    if not any(name.startswith("token_gen.") for name in tensors):
        raise ScitoolError(
            f"{path} holds weights for another network: it has no STFormer tensor such as token_gen.0.weight. "
            f"Use an STFormer checkpoint or a file from `scitool train`, or leave out {option('weights')}."
        )
    return tensors
