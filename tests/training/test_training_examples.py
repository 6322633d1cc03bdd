import numpy as np

from scitool.training.video import examples
from scitool.training.video.examples import Examples, Rig


def test_a_bright_spot_that_no_mask_sees_does_not_swamp_the_truth(monkeypatch):
    def spot_on_a_faint_glow(footage, shot, rng):
        scene = 1e-8 * rng.random((shot.frames, shot.side, shot.side))
        scene[:, 8:12, 8:12] = 1
        return scene

    monkeypatch.setattr(examples, "draw_lab_patch", spot_on_a_faint_glow)
    monkeypatch.setattr(examples, "_LAB_SHARE", 1)
    rng = np.random.default_rng(0)
    mask = (rng.random((4, 32, 32)) < 0.5).astype(np.float32)
    mask[:, 8:12, 8:12] = 0
    sizes = {"batch_size": 1, "patch_side": 32, "patch_multiple": 8, "side_multiple": 8}
    kinds = {"suited_start": True, "lab_scenes": True, "as_in_paper": False, "joins_snapshots": False}
    draw = Examples(clips=None, rig=Rig.with_mask(mask, None, noise=0), **sizes, **kinds)
    assert 1 < draw.example(1, 4, 32, rng)[1].max() < 101
