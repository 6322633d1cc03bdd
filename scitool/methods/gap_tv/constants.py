"""The constants of GAP-TV, for frames in 0..1 and a mask whose mean square is 1/2.

They were fitted together by gradient descent on PSNR, over patches from `scitool.training` of the training clips:
4 to 24 frames, binary and gray masks, with and without noise. docs/methods.md gives the iteration.

The learned methods start from this solver, so their stored weights depend on these values.
"""

ITERATIONS = 16
TV_WEIGHT = 0.17

# Where one pattern differs little from the next, as on a real rig, motion emerges slowly, and the term along time
# would smear it. Such masks get these in place of ITERATIONS and TIME_SHARE.
FAINT_CHANGE = 0.8
FAINT_ITERATIONS = 48
FAINT_TIME_SHARE = 0.005

STEP = 0.16
DECAY = 0.79
TIME_STEP = 0.265
TIME_DECAY = 0.51
TIME_SHARE = 0.155  # As a share of the TV weight.

# An edge that all frames share is probably real, so it is smoothed less.
EDGE_SPARING = 0.61
SHARED_SPARING = 0.18

MOMENTUM = 0.32
CARRY = 0.38  # The share of the last correction that the projection repeats: GAP's acceleration, with a leak.

MIN_DAMPING = 0.025  # Keeps nearly dead pixels from amplifying their error.
DAMPING_PER_VARIANCE = 110.0
