from pathlib import Path

import numpy as np
import pytest
from scenes import capture, psnr, record
from scipy.spatial import KDTree

import scitool
from scitool.analysis.particles import find_spots
from scitool.camera.masks import seeded_mask
from scitool.simulation.drawing import clouds, spots

SIZE = (96, 112)


def particles(sigma, is_dark):
    rng = np.random.default_rng(1)
    centres = rng.uniform(25, 70, (10, 2)) + rng.normal(0, 1.5, (10, 2)).clip(-3, 3) * np.arange(8)[:, None, None]
    light = 200 * spots(SIZE, centres, np.full(10, sigma), np.ones((8, 10)))
    haze = 1 + 0.05 * clouds(SIZE, 50, rng)
    frames, mask = (230 * haze - 0.6 * light if is_dark else 12 * haze + light), seeded_mask("binary", (8, *SIZE), 0)
    return scitool.simulate(frames, mask, noise=2), mask, frames, centres


@pytest.mark.parametrize(("sigma", "is_dark"), [(1.0, False), (1.8, False), (1.3, True)])
def test_spots_of_any_width_and_sign_are_found(cli, sigma, is_dark):
    meas, mask, truth, centres = particles(sigma, is_dark)
    np.savez("c.npz", meas=[meas, meas], mask=mask)
    assert "warning" not in cli("reconstruct c.npz --method sparse -o x.npy --positions p.csv --snapshots 1:").err
    assert psnr(np.load("x.npy"), truth) > psnr(scitool.reconstruct(meas, mask, "gap-tv"), truth) + 3
    found = np.genfromtxt("p.csv", delimiter=",", names=True)
    assert found.dtype.names == ("frame", "x", "y", "mass")
    misses = [
        KDTree([(row["y"], row["x"]) for row in found if row["frame"] == 8 + b]).query(centres[b])[0] for b in range(8)
    ]
    assert np.mean(np.less(misses, 1.5)) > 0.85
    assert len(found) <= 85


def test_a_spots_position_and_mass_are_exact_for_a_gaussian():
    frames = 10 + spots((40, 50), np.array([[[20.3, 30.8]]]), np.array([1.2]), np.array([100.0]))
    assert find_spots(frames).tolist() == [pytest.approx([0, 30.8, 20.3, 200 * np.pi * 1.44], rel=1e-3)]


def test_an_everyday_scene_is_said_not_to_be_sparse(cli):
    meas, mask, _ = capture()
    np.savez("c.npz", meas=meas, mask=mask)
    assert "not sparse" in cli("reconstruct c.npz --method sparse -o x.npy").err
    assert record("x.npy")["not_sparse_snapshots"] == [0]


@pytest.mark.parametrize(("size", "bayer"), [((3, 5), None), ((16, 18), "RGGB")])
def test_a_blank_scene_stays_blank(size, bayer):
    mask = np.random.default_rng(0).uniform(0.2, 1, (4, *size))
    for level in (0, 50):
        np.testing.assert_allclose(
            scitool.reconstruct(level * mask.sum(0), mask, "sparse", bayer=bayer), level, atol=0.1
        )


def test_noise_alone_gives_no_positions(cli):
    mask = capture()[1]
    np.savez("c.npz", meas=np.random.default_rng(0).poisson(50 * mask.sum(0)), mask=mask)
    cli("reconstruct c.npz --method sparse -o x.npy --positions x.csv")
    assert Path("x.csv").read_text().split() == ["frame,x,y,mass"]


@pytest.mark.parametrize(("speed", "is_advised"), [(5, True), (0.3, False)])
def test_the_default_names_this_method_for_fast_spots_only(recwarn, speed, is_advised):
    rng, size = np.random.default_rng(0), (48, 48)
    centres = rng.uniform(5, 43, (5, 2)) + speed * np.arange(-4, 4)[:, None, None] * (0.6, 0.8)
    mask = seeded_mask("binary", (8, *size), 0)
    meas = scitool.simulate(10 + 200 * spots(size, centres, np.ones(5), np.ones((8, 5))), mask, noise=2)
    scitool.reconstruct(meas, mask)
    assert any('method="sparse"' in str(each.message) for each in recwarn) == is_advised
