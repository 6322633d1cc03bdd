"""The layouts of arrays that the kernels and their callers must agree on."""

BLOCK = 4  # Motion is one displacement for each square of this many pixels a side.
REACH = (-1, 1, -2, 2, -3, 3)  # A block has a correspondence in the frame at each of these offsets from its own.
NEIGHBOURS = len(REACH) + 2  # A pixel's last two neighbours are the pixel on its right and the one below it.
OVERHANG = 2  # A block that lands more pixels than this outside the picture has no correspondence there.
SHARPNESS = -0.75  # This is the parameter of Keys' cubic interpolation, as in OpenCV and PyTorch.

HEADS = 4  # Attention has this many heads.
# This is added to the scores of tokens that must not attend to each other. STFormer's authors add -100, whose
# exponential is a subnormal number: as good as zero, and very slow on Intel processors.
BARRIER = -1000.0
