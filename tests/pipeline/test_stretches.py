"""A mask that moves during a capture is followed, and a steady one is left in one stretch."""

import errno
import pickle
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from joining import make_methods_join
from scenes import capture, lab_capture, psnr, record

import scitool
from scitool.api import arguments
from scitool.camera.masks import seeded_mask
from scitool.io.journal import Journal
from scitool.pipeline import stretches
from scitool.pipeline.run import Pipeline
from scitool.pipeline.settings import Settings

RUN = "reconstruct c.npz --method gap-tv"


def moved(mask, columns):
    move = np.float32([[1, 0, columns], [0, 1, 0]])
    return np.array([cv2.warpAffine(each, move, mask.shape[:0:-1], borderMode=cv2.BORDER_REFLECT) for each in mask])


def drifting(places, size=(48, 64)):
    steady, mask, truth = capture(snapshots=len(places), size=size, noise=1)
    parts = [scitool.simulate(truth[8 * n : 8 * n + 8], moved(mask, at), noise=1) for n, at in enumerate(places)]
    np.savez("c.npz", meas=np.reshape(parts, steady.shape), mask=mask)
    return scitool.reconstruct(steady, mask, "gap-tv"), truth


def listed(path):
    return [(*each["snapshots"], round(each["alignment"]["columns"], 1)) for each in record(path)["stretches"]]


def test_a_mask_that_moves_and_comes_back_is_followed(cli):
    steady, truth = drifting([0] * 6 + [1] * 2 + [0.4] * 3 + [0] * 3)
    said = cli(f"{RUN} -o out.npy")
    assert listed("out.npy") == [(0, 6, 0), (6, 8, 1), (8, 11, 0.4), (11, 14, 0)]
    assert "warning" not in said.err
    assert "1 column right in snapshots 6 to 7" in said.out
    for part in np.split(np.arange(len(truth)), 14):
        assert psnr(np.load("out.npy")[part], truth[part]) > psnr(steady[part], truth[part]) - 1.5
    assert cli("eval out.npy").code == 0


def test_a_range_gives_the_full_runs_frames_also_in_windows(cli, monkeypatch):
    make_methods_join(monkeypatch)
    drifting([0] * 6 + [1] * 5)
    cli(f"{RUN} -o full.npy")
    cli(f"{RUN} -o part.npy --snapshots 4:9")
    np.testing.assert_array_equal(np.load("part.npy"), np.load("full.npy")[32:72])
    assert listed("part.npy") == [(4, 6, 0), (6, 9, 1)]


def test_a_cluster_and_a_resume_give_the_full_runs_frames(cli, monkeypatch):
    from distributed import LocalCluster

    make_methods_join(monkeypatch)
    drifting([0] * 6 + [1] * 5)
    cli(f"{RUN} -o full.npy")
    with LocalCluster(
        n_workers=1, processes=False, host="127.0.0.1", protocol="tcp://", dashboard_address="127.0.0.1:0"
    ) as cluster:
        cli(f"{RUN} -o cluster.npy --scheduler {cluster.scheduler_address}")
    append = Journal.append

    def fill_disk(journal, *given):
        if journal.done == 7:
            raise OSError(errno.ENOSPC, "full")
        append(journal, *given)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", fill_disk)
        assert "stopped after 7" in cli.run(f"{RUN} -o resumed.npy").err
    cli(f"{RUN} -o resumed.npy --resume")
    for name in ("cluster.npy", "resumed.npy"):
        np.testing.assert_array_equal(np.load(name), np.load("full.npy"))
        assert listed(name) == [(0, 6, 0), (6, 11, 1)]


@pytest.mark.parametrize("fault", ["dead_count", "saturation"])
@pytest.mark.filterwarnings("ignore:.*saturated")
def test_a_stretch_rebuilds_the_whole_camera_that_was_prepared(fault):
    _, mask, truth = capture(size=(96, 96), snapshots=4)
    meas = scitool.simulate(truth, moved(mask, 1), noise=1) + 60
    meas[:, 10::20, 10::20] += 1500
    given = arguments.capture(meas.clip(max=np.percentile(meas, 98)) if fault == "saturation" else meas, mask, None)
    prepared = stretches.prepare(given, Settings()).capture.camera
    rebuilt = stretches.Stretch.found_in(given, range(4), Settings()).applied_to(given.camera)
    assert getattr(prepared, fault)
    np.testing.assert_equal(asdict(rebuilt), asdict(prepared))


def test_a_long_capture_is_sampled_and_its_stretches_hold_no_masks(monkeypatch):
    monkeypatch.setattr(stretches, "_PIXELS_SIGHTED", 1)
    meas, mask, truth = capture()
    images = np.array([meas] * 777 + [scitool.simulate(truth, moved(mask, 2))] * 1223).reshape(-1, 48, 64)
    sighted, sight = [], stretches.MaskTracker.sight
    monkeypatch.setattr(stretches.MaskTracker, "sight", lambda *given: sighted.append(1) or sight(*given))
    found = stretches.find_stretches(arguments.capture(images, mask, None), Settings())
    assert [each.start for each in found] == [0, 777]
    assert len(sighted) < 100
    assert len(pickle.dumps(found)) < mask.nbytes / 20


def test_snapshots_with_a_foreign_mask_are_named_and_spoil_no_others(cli):
    meas, mask, truth = capture(snapshots=8)
    good = scitool.reconstruct(meas[3:], mask, "gap-tv")
    meas[:3] = scitool.simulate(truth, seeded_mask("binary", mask.shape, 9))[:3]
    np.savez("c.npz", meas=meas, mask=mask)
    assert "This is about snapshots 0 to 2." in cli(f"{RUN} -o out.npy").err
    np.testing.assert_array_equal(np.load("out.npy")[24:], good)


@pytest.mark.parametrize("kind", ["binary", "shifted", "gray"])
@pytest.mark.parametrize("scene", ["particles", "flash", "cells"])
def test_a_steady_rig_is_one_stretch_and_is_calibrated_once(monkeypatch, kind, scene):
    meas, mask, _ = lab_capture(scene, kind=kind, photons=100)
    meas = meas.reshape(mask.shape[1:])
    images = np.array(
        [
            meas,
            0 * meas,
            0.1 * meas,
            *(lab_capture(each, kind=kind)[0].reshape(meas.shape) for each in ("flash", "cells")),
        ]
    )
    calls, prepare = [], stretches.prepare
    monkeypatch.setattr(stretches, "prepare", lambda *given: calls.append(1) or prepare(*given))
    pipeline = Pipeline(arguments.capture(images, mask, None), Settings(method="gap-tv"))
    assert len(pipeline.stream.stretches) == len(calls) == 1


def test_a_folder_with_a_gap_keeps_its_masks_in_every_stretch(cli):
    _, patterns, truth = capture(frames=12, snapshots=4)
    Path("camera").mkdir()
    np.save("mask.npy", patterns)
    kept = [0, 1, 3, 4, 5, 6, 7, 9, 10, 11]
    for n in kept:
        mask = moved(patterns[4 * n % 12 :][:4], int(n > 4))
        tifffile.imwrite(f"camera/{n}.tif", scitool.simulate(truth[4 * n : 4 * n + 4], mask))
    cli("reconstruct camera --mask mask.npy --frames 4 --sequence-length 12 --method gap-tv -o out.npy")
    assert listed("out.npy") == [(0, 4, 0), (4, 10, 1)]
    for frames, n in zip(np.split(np.load("out.npy"), 10), kept, strict=True):
        assert psnr(frames, truth[4 * n : 4 * n + 4]) > 23
