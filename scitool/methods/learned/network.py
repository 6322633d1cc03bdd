"""What the runner and the trainer need to know of a video network."""

from typing import Any

from torch import nn


class VideoNetwork(nn.Module):
    """A video network maps `Inputs` to frames, (N, B, H, W), or to (N, B, H, W, 3) from an RGGB mosaic."""

    name: str
    architecture: Any  # A dataclass with at least `colour` and `follows_motion`. It is a checkpoint's config.
    side_multiple: int  # H and W are multiples of this.
    patch_multiple: int  # Training patches with such sides waste nothing on padding.
    tile_voxels: int  # On a CPU, larger snapshots go in tiles.
    gpu_bytes_per_voxel: int  # The peak of its plain code, with room to spare.
    takes_mosaics = False  # Otherwise a Bayer snapshot goes through plane by plane.
    joins_snapshots = False  # Otherwise every run is one snapshot.
    self_scaling = False  # Each snapshot is brought to a range of 0 to 1 by its own content, and has a map of noise.
