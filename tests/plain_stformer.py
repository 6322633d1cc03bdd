"""STFormer written straight from its equations, and slow: the tests' reference and the benchmark's baseline."""

import torch
from torch.nn import functional as F


def plain_stformer(weights, meas, mask):
    """(H, W), (B, H, W) -> (B, H, W[, 3])."""

    def conv(x, name, stride=1):
        kernel = weights[f"{name}.weight"].contiguous()
        return F.conv3d(x, kernel, weights[f"{name}.bias"], (1, stride, stride), kernel.shape[-1] // 2)

    def linear(x, name):
        return F.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"])

    def attend(x, name, index, barrier=0):
        q, k, v = linear(x, f"{name}.qkv").unflatten(-1, (3, 4, -1)).movedim(-3, 0).transpose(-2, -3)
        bias = weights[f"{name}.relative_position_bias_table"][index].permute(2, 0, 1)
        scores = q @ k.mT * (x.shape[-1] / 4) ** -0.5 + bias + barrier
        return linear((scores.softmax(-1) @ v).transpose(-2, -3).flatten(-2), f"{name}.proj")

    def windows(x):
        return x.unflatten(1, (-1, 7)).unflatten(3, (-1, 7)).transpose(2, 3).flatten(3, 4).flatten(1, 2)

    def spatial(x, name, shift):
        frames, height, width, _ = x.shape
        x = F.pad(x, (0, 0, 0, -width % 7, 0, -height % 7)).roll((-shift, -shift), (1, 2))
        regions = torch.zeros_like(x[:1, :, :, :1])
        for cut in (7, 3) if shift else ():
            regions[:, -cut:] += 3
            regions[:, :, -cut:] += 1
        regions = windows(regions)
        places = torch.cartesian_prod(torch.arange(7), torch.arange(7))
        offsets = places[:, None] - places + 6
        y = attend(windows(x), name, offsets[..., 0] * 13 + offsets[..., 1], -100 * (regions != regions.mT)[:, :, None])
        y = y.view(frames, x.shape[1] // 7, -1, 7, 7, x.shape[3]).transpose(2, 3).reshape(x.shape)
        return y.roll((shift, shift), (1, 2))[:, :height, :width]

    def temporal(x, name):
        times = torch.arange(len(x))
        return attend(x.movedim(0, 2), name, times[:, None] - times + len(x) - 1).movedim(2, 0)

    def resnet(x, name):
        return x + conv(F.leaky_relu(conv(x, f"{name}.0")), f"{name}.2")

    total = mask.sum(0)
    x = (mask * meas + mask * (meas - (mask * mask * meas).sum(0)) / torch.where(total == 0, 1, total))[None, None]
    for number in range(0, 10, 2):
        x = F.leaky_relu(conv(x, f"token_gen.{number}", 2 if number == 6 else 1))
    x = x[0].movedim(0, -1)
    for number in range(sum(name.endswith("norm1.bias") for name in weights)):
        block = f"layers.{number // 2}.blocks.{number % 2}"
        u = norm(x, f"{block}.norm1")
        x = x + spatial(u, f"{block}.attn", 3 * (number % 2)) + temporal(u, f"{block}.time_attn")
        first, second = norm(x, f"{block}.norm2").movedim(-1, 0)[None].contiguous().chunk(2, 1)
        first = resnet(first, f"{block}.ff.part1")
        x = x + torch.cat([first, resnet(first + second, f"{block}.ff.part2")], 1)[0].movedim(0, -1)
    x = x.movedim(-1, 0)[None].contiguous()
    x = F.conv_transpose3d(
        x, weights["conv2.0.weight"].contiguous(), weights["conv2.0.bias"], (1, 2, 2), (0, 1, 1), (0, 1, 1)
    )
    for number in (2, 4, 6):
        x = conv(F.leaky_relu(x), f"conv2.{number}")
    return x[0].movedim(0, -1).squeeze(-1)
