import numpy as np
import pytest
import torch
from scenes import capture, drifting

from scitool.camera.masks import seeded_mask
from scitool.methods.learned import flow
from scitool.methods.learned.inputs import Projection, network_inputs
from scitool.methods.learned.runs import Run
from scitool.methods.method import Snapshot
from scitool.methods.stformer.flow_start import smooth_along_flow
from scitool.methods.unrolled.format_1 import Format1Network
from scitool.methods.unrolled.layers import Architecture

INSIDE = (..., slice(12, -12), slice(12, -12))


@pytest.mark.parametrize("velocity", [(0, 0), (0.3, 0), (-1.5, 0.7), (2, -3)])
def test_a_drift_is_found_in_every_frame(velocity):
    images = drifting(*velocity)
    found = flow.first_estimate(images)
    found = flow.refine(found, images, *flow.differences(images, found))
    medians = found[0, ..., 3:-3, 3:-3].flatten(2).median(2).values
    np.testing.assert_allclose(medians, np.tile(velocity, (6, 1)), atol=0.06)


def test_the_right_flow_leaves_no_difference_and_the_ends_have_one_neighbour():
    images, velocity = drifting(2, -1), torch.tensor([2.0, -1]).view(2, 1, 1).expand(1, 6, 2, 16, 20)
    assert all(each[INSIDE].abs().max() < 1e-4 for each in flow.differences(images, velocity))
    before, after = flow.differences(images, 0 * velocity)
    torch.testing.assert_close(after[:, :-1], images.diff(dim=1), atol=1e-4, rtol=0)
    assert not before[:, 0].any()
    assert not after[:, -1].any()


def test_blank_frames_stay_still():
    assert flow.first_estimate(torch.full((1, 3, 16, 16), 0.7)).abs().max() < 1e-3


def test_a_mosaic_moves_plane_by_plane():
    mosaic = drifting(2, -2, blur=3) * torch.tensor([[1, 0.6], [0.6, 0.3]]).repeat(32, 40)
    neighbours, _ = Format1Network(Architecture(colour=True))._neighbours(mosaic, None)
    assert all(each[INSIDE].abs().mean() < 0.1 * mosaic.diff(dim=1).abs().mean() for each in neighbours)


def test_smoothing_along_the_flow_beats_gap_tv_on_a_drifting_texture():
    truth, mask = drifting(0.8, 0.3, 8, blur=1.2), seeded_mask("binary", (8, 64, 80), 0)
    inputs = network_inputs([Run.alone(Snapshot((truth[0].numpy() * mask).sum(0), mask, 0.0))])
    projection = Projection.onto(inputs.meas[:, None], inputs.mask, torch.zeros(()))
    smoothed = smooth_along_flow(inputs.start, projection)[0]
    assert (smoothed - truth).square().mean() < 0.6 * (inputs.start - truth).square().mean()


@pytest.mark.parametrize(("kind", "differs"), [("binary", False), ("gray", True)])
def test_only_a_blurred_mask_gets_another_start(kind, differs):
    meas, mask, _ = capture(kind=kind)
    plain, suited = (network_inputs([Run.alone(Snapshot(meas / 255, mask, 0.0))], each).start for each in (False, True))
    assert torch.equal(plain, suited) != differs
