"""A capture's whole path in Python: simulate, check the mask, reconstruct, score and export."""

import numpy as np

import scitool

time, y, x = np.ogrid[:16, :96, :128]
truth = 60 + 0.5 * x + 120 * (np.hypot(x - 30 - 2 * time, y - 48) < 18)  # A disc that crosses a ramp.
mask = np.random.default_rng(0).random((8, 96, 128)) < 0.5

meas = scitool.simulate(truth, mask, noise=2)
print("mask:", scitool.check_mask(meas, mask).verdict)
for method in ("gap-tv", "unrolled"):
    frames = scitool.reconstruct(meas, mask, method=method)
    print(f"{method}: {scitool.evaluate(frames, truth)['psnr']:.1f} dB")
scitool.export(frames, "disc.gif")
