import pytest
import torch
from scenes import drifting

from scitool.kernels.layout import NEIGHBOURS, REACH
from scitool.methods.unrolled import tracks
from scitool.methods.unrolled.correspondences import Correspondences, Problem
from scitool.methods.unrolled.timeline import Timeline
from scitool.methods.unrolled.with_kernels.cpu_motion import CpuCorrespondences


def random_problem(count, height, width):
    def values(*shape, scale=1.0):
        return (scale * torch.rand(*shape)).requires_grad_()

    frames, shared = (2, count, height, width), (2, 2 - count % 2, height, width)  # One snapshot, or two.
    return Problem(
        start=values(*frames),
        proposal=values(*frames),
        anchor=values(*frames, scale=0.3),
        weights=values(2, count, NEIGHBOURS, height // 2, width // 2, scale=0.1),
        inverse_energy=values(*shared, scale=0.3),
        steps=values(3),
        momenta=values(3),
        meas=torch.rand(shared),
        mask=torch.rand(frames),
    )


def results_of(correspondences, problem):
    torch.manual_seed(1)
    in_time, slope = torch.rand(correspondences.shifts[:, :, :, 0].shape), torch.randn(3, *problem.start.shape)
    outputs = torch.stack([correspondences.solve(problem), *correspondences.differences(problem.start)])
    return (
        correspondences.loads(in_time, in_time[:, :, :1]),
        correspondences.mismatches(problem.start.detach()),
        outputs,
        torch.autograd.grad(outputs, problem[:7], slope),
        tuple(correspondences.block_sums(problem.start.detach())),
    )


def assert_matches_pytorch(kernels, count, height, width, speed):
    torch.manual_seed(0)
    problem = random_problem(count, height, width)
    shifts = speed * torch.randn(2, count, len(REACH), 2, height // 4, width // 4)
    own, plain = (results_of(correspondences(shifts), problem) for correspondences in (kernels, Correspondences))
    torch.testing.assert_close(own, plain, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("count", "height", "width", "speed"), [(5, 16, 20, 2), (1, 4, 4, 1), (8, 8, 12, 9), (3, 8, 8, 0), (2, 96, 100, 3)]
)
def test_the_kernels_and_their_gradients_match_pytorch(count, height, width, speed):
    assert_matches_pytorch(CpuCorrespondences, count, height, width, speed)


def assert_shifts_get_their_gradient(kernels):
    torch.manual_seed(0)
    problem, shifts = random_problem(5, 12, 16), (1.5 * torch.randn(2, 5, len(REACH), 2, 3, 4)).requires_grad_()
    slope = torch.randn(problem.start.shape)
    for output in (lambda along: along.solve(problem), lambda along: sum(along.differences(problem.start))):
        own, plain = (
            torch.autograd.grad(output(kind(shifts)), shifts, slope)[0] for kind in (kernels, Correspondences)
        )
        assert (own - plain).norm() < 0.05 * plain.norm()


def test_the_shifts_get_nearly_the_gradient_that_pytorch_gives():
    assert_shifts_get_their_gradient(CpuCorrespondences)


def test_shifts_that_are_not_numbers_match_nothing():
    shifts = torch.tensor([torch.nan, torch.inf, -torch.inf, 1e30, -1e30, torch.nan]).view(6, 1, 1, 1)
    assert not CpuCorrespondences(shifts.expand(1, 4, 6, 2, 2, 2)).block_sums(torch.rand(1, 4, 8, 8)).matched.any()


@pytest.mark.parametrize("velocity", [(0, 0), (0.4, 0), (-1.5, 0.7)])
def test_tracks_follow_a_drift_three_frames_each_way(velocity):
    images = drifting(*velocity, frames=7, blur=3)
    found = tracks.first_tracks(images, Timeline(torch.zeros(1, 1), 7))
    for _ in range(9):
        found = tracks.refine(found, images, torch.ones(1, 1, 1, *found.velocity.shape[3:]))
    medians = found.shifts[0, 3, ..., 3:-3, 3:-3].flatten(2).median(2).values
    torch.testing.assert_close(
        medians, torch.outer(torch.tensor(REACH), torch.tensor(velocity)).float(), atol=0.2, rtol=0
    )
