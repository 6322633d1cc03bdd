import pytest
import torch
from scenes import drifting

from scitool.kernels.layout import REACH
from scitool.methods.unrolled.timeline import Timeline
from scitool.training.video.true_motion import TrueMotion


def motion_of(frames):
    return TrueMotion.of(frames, torch.ones(1), Timeline(torch.zeros(1, 1), frames.shape[1]))


@pytest.mark.parametrize("in_colour", [False, True])
@pytest.mark.parametrize("velocity", [(0, 0), (0.4, 0), (-2.5, 1.2)])
def test_a_known_drift_is_found_in_pixels_or_in_cells(velocity, in_colour):
    frames = drifting(*velocity, frames=7, blur=3)
    found = motion_of(torch.stack([frames] * 3, -1) if in_colour else frames)
    medians = found.shifts[0, 3, ..., 3:-3, 3:-3].flatten(2).median(2).values
    expected = torch.outer(torch.tensor(REACH), torch.tensor(velocity)) / (2 if in_colour else 1)
    torch.testing.assert_close(medians, expected, atol=0.15, rtol=0)


def test_the_loss_grows_with_a_wrong_shift_but_not_in_a_blank_scene():
    textured, blank = motion_of(drifting(1, 0)), motion_of(torch.zeros(1, 6, 32, 32))
    assert textured.loss(textured.shifts) < textured.loss(textured.shifts + 0.1) < textured.loss(textured.shifts + 1)
    assert blank.loss(blank.shifts) == blank.loss(blank.shifts + 1)
