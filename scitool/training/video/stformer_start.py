"""Where training starts, for an STFormer that corrects a solver's frames."""

import torch

from scitool.methods.stformer.network import STFormer


@torch.no_grad()
def start_as_identity(network: STFormer) -> None:
    """Let the first layer's features reach the last unchanged, and output nothing yet. It learns far sooner.

    Each feature travels as two channels of opposite sign, whose difference a LeakyReLU leaves linear.
    """
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        if name.endswith("bias") or name.startswith("conv2.6"):
            parameter.zero_()
        elif name.endswith("norm2.weight"):
            parameter.fill_(0.15)
        elif name.endswith("proj.weight") or not name.startswith("layers"):
            parameter.mul_(0.3)
    d, weights = network.architecture.width, dict(network.named_parameters())
    first = weights["token_gen.0.weight"]
    first[0::2, :, 2, 2, 2] += (
        torch.eye(d // 2, first.shape[1])
        + 0.5 * torch.randn(d // 2, first.shape[1]) * (torch.arange(d // 2) >= first.shape[1])[:, None]
    )
    first[1::2] = -first[0::2]
    through = torch.kron(torch.eye(2 * d), torch.tensor([[1.0, -1], [-1, 1]]))
    for name in ("token_gen.2", "token_gen.4", "conv2.2", "conv2.4"):
        middle = weights[f"{name}.weight"].shape[-1] // 2
        weights[f"{name}.weight"][:d, :d, middle, middle, middle] += through[:d, :d]
    weights["token_gen.8.weight"][..., 0, 0, 0] += through
    for cell in range(4):  # The strided layers fold a 2x2 cell into channels, and unfold it.
        for name, time in (("token_gen.6", 1), ("conv2.0", 0)):
            weights[f"{name}.weight"][cell * d : (cell + 1) * d, :d, time, 1 + cell // 2, 1 + cell % 2] += through[
                :d, :d
            ]
