import numpy as np
import pytest
import skimage.data
import torch
from scenes import drifting, psnr
from scipy import ndimage

import scitool
from scitool.camera.masks import seeded_mask
from scitool.methods.learned.inputs import network_inputs
from scitool.methods.learned.runs import Run
from scitool.methods.method import Snapshot
from scitool.methods.unrolled import load_network, tracks
from scitool.methods.unrolled.timeline import Timeline
from scitool.methods.unrolled.track_correction import TrackCorrector
from scitool.weights import checkpoint


@torch.no_grad()
def test_a_corrector_can_remove_scattered_shifts_but_not_a_shake():
    torch.manual_seed(0)
    corrector, timeline = TrackCorrector(8), Timeline(torch.zeros(1, 1), 4)
    corrector.write.bias[5] = -10  # This shuts the gate of the strays.
    still = tracks.settled(torch.zeros(1, 4, 2, 24, 24), timeline.intervals())
    shake = 0.3 * torch.randn(1, 4, 6, 2, 1, 1).expand_as(still.shifts)
    equations = torch.zeros(5, 1, 4, 24, 24)
    equations[[0, 2], :, :, ::2] = 10  # Every other row of blocks is blank, and shows no shift.
    seen = (shake + 0.2 * torch.randn_like(shake)) * (equations[0, :, :, None, None] > 0)
    found = still._replace(shifts=seen, equations=equations)
    shifts = corrector(still, found, torch.zeros(1, 4, 48, 48, 8), None, timeline).tracks.shifts
    kept = (shifts * shake).sum() / shake.square().sum()
    assert 1 <= kept < 1.5
    assert (shifts - kept * shake).square().mean().sqrt() < 0.05


def test_adjacent_snapshots_help_a_shaking_wall_too():
    """Its few edges run one way, so most blocks see nothing of the shake."""
    rng, wall = np.random.default_rng(7), skimage.data.brick()[280:392, 40:152].astype(float)
    truth = np.array([ndimage.shift(wall, each)[8:-8, 8:-8] for each in rng.normal(0, 0.3, (24, 2))])
    mask = seeded_mask("binary", (8, 96, 96), 0)
    meas = scitool.simulate(truth, mask)
    together, alone = (scitool.reconstruct(meas, mask, separate=each) for each in (False, True))
    for part in np.split(np.arange(24), 3):
        assert psnr(together[part], truth[part]) > psnr(alone[part], truth[part]) - 0.1


@pytest.mark.parametrize("velocity", [(0.5, 0.2), (-2, 1)])
@torch.no_grad()
def test_the_shipped_weights_track_a_known_drift(velocity):
    truth = drifting(*velocity, frames=8)[0].numpy()
    mask = seeded_mask("binary", truth.shape, 0)
    inputs = network_inputs([Run.alone(Snapshot(scitool.simulate(truth, mask), mask, 0.002))], True)
    network = load_network(checkpoint.load(checkpoint.shipped("unrolled-gray")))
    found = network.run_stages(inputs).motion.tracks.velocity[0, :, :, 2:-2, 2:-2]
    assert (found.movedim(1, -1) - torch.tensor(velocity)).norm(dim=-1).mean() < 0.06
