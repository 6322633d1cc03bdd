import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scitool


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


@given(st.integers(1, 12), st.integers(1, 20), st.integers(1, 20), st.sampled_from([(), (2,), (2, 3)]))
def test_the_adjoint_is_the_adjoint(count, height, width, batch):
    operator = scitool.Operator(noise(count, height, width))
    frames, meas = noise(*batch, count, height, width, seed=1), noise(*batch, height, width, seed=2)
    assert np.vdot(operator(frames), meas) == pytest.approx(np.vdot(frames, operator.adjoint(meas)), rel=1e-4)


@pytest.mark.parametrize("units", [1, 255])
def test_it_is_the_model_of_simulate(units):
    mask, frames = units * noise(4, 6, 7), noise(4, 6, 7, seed=1)
    np.testing.assert_allclose(scitool.Operator(mask)(frames), scitool.simulate(frames, mask), rtol=1e-5)


def test_a_projection_fits_the_measurement_by_the_least_change_and_leaves_dead_pixels_alone():
    mask, frames, meas = noise(4, 6, 7), noise(4, 6, 7, seed=1), noise(6, 7, seed=2)
    mask[:, 0, 0] = 0
    operator = scitool.Operator(mask)
    projected = operator.project(frames, meas)
    np.testing.assert_allclose(operator(projected), meas * mask.any(0), atol=1e-5)
    np.testing.assert_array_equal(projected[:, 0, 0], frames[:, 0, 0])
    row = mask[None, :, 3, 3]
    least = np.linalg.pinv(row) @ (meas[3, 3] - row @ frames[:, 3, 3])
    np.testing.assert_allclose((projected - frames)[:, 3, 3], least, atol=1e-5)


@pytest.mark.parametrize("mask_kind", [np.asarray, torch.tensor])
@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
@pytest.mark.parametrize(("given_type", "returned_type"), [("f4", "f4"), ("f8", "f8"), ("u1", "f4")])
def test_what_goes_in_comes_out(mask_kind, kind, given_type, returned_type):
    operator = scitool.Operator(mask_kind(np.ones((3, 4, 5), bool)))
    frames, meas = kind(np.full((2, 3, 4, 5), 200, given_type)), kind(np.full((2, 4, 5), 30, given_type))
    for result, value in ((operator(frames), 600), (operator.adjoint(meas), 30), (operator.project(frames, meas), 10)):
        assert type(result) is type(frames)
        assert np.asarray(result).dtype == returned_type
        np.testing.assert_allclose(np.asarray(result), value, rtol=1e-5)


def test_gradients_reach_the_frames_the_measurement_and_the_mask():
    def through(mask, frames, meas):
        operator = scitool.Operator(mask)
        return operator(frames), operator.adjoint(meas), operator.project(frames, meas)

    shapes = (3, 2, 2), (2, 3, 2, 2), (2, 2, 2)
    assert torch.autograd.gradcheck(through, [torch.tensor(noise(*each)).double().requires_grad_() for each in shapes])


def test_a_wrong_shape_is_named():
    with pytest.raises(scitool.ScitoolError, match="frames is 5x6x4, and this mask needs 4x5x6"):
        scitool.Operator(noise(4, 5, 6))(noise(5, 6, 4))
    with pytest.raises(scitool.ScitoolError, match="mask is 5x6"):
        scitool.Operator(noise(5, 6))
