"""Small captures with known frames."""

import cv2
import numpy as np
import torch

import scitool
from scitool.camera.masks import seeded_mask
from scitool.simulation.lab_scenes import lab_scene
from scitool.simulation.scene import generated_scene


def capture(frames=8, size=(48, 64), snapshots=1, kind="binary", bayer=None, noise=0.0, seed=0):
    """The measurement, the mask and the truth, in 0..255."""
    truth = generated_scene(frames * snapshots, size, bool(bayer), seed).read()
    mask = seeded_mask(kind, (frames, *size), seed)
    return scitool.simulate(truth, mask, bayer=bayer, noise=noise), mask, truth


def lab_capture(scene, frames=8, size=(64, 72), kind="binary", bayer=None, photons=1000):
    """The same for a lab's scene, with shot noise of this many photons at white."""
    truth = lab_scene(scene, frames, size, bool(bayer), 0).read()
    mask = seeded_mask(kind, (frames, *size), 0)
    counts = np.random.default_rng(0).poisson(scitool.simulate(truth, mask, bayer=bayer) * photons / 255)
    return counts * 255 / photons, mask, truth


def psnr(frames, truth):
    return float(
        np.mean(
            [10 * np.log10(255**2 / np.mean((a.clip(0, 255) - b) ** 2)) for a, b in zip(frames, truth, strict=True)]
        )
    )


def record(path):
    from scitool.io.discovery.source import Source  # The CUDA tests run where its libraries may be missing.

    return Source.open(str(path)).record.model_dump(mode="json")


def drifting(right, down, frames=6, blur=2.0):
    """A texture that moves this many pixels a frame."""
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(128, 160)), (0, 0), blur)
    spectrum = np.fft.fft2(0.5 + 0.15 * texture / texture.std())
    phase = -2j * np.pi * (down * np.fft.fftfreq(128)[:, None] + right * np.fft.fftfreq(160))
    images = [np.fft.ifft2(spectrum * np.exp(phase * time)).real[:64, :80] for time in range(frames)]
    return torch.tensor(np.array([images]), dtype=torch.float32)


def picture():
    """A small photograph in RGB, whose white is 255."""
    rgb = capture(1, (48, 64), bayer="RGGB")[2][0].round().astype(np.uint8)
    rgb[0, 0] = 255
    return rgb
