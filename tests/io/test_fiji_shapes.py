"""Fiji's regions cover the pixels that Fiji gives them."""

import numpy as np
import pytest
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from scitool.io.region_files import read_regions

KNOTS = np.array([[10, 5], [44, 12], [50, 40], [25, 30], [6, 45]])
BOUNDS = {"left": 5, "top": 7, "right": 45, "bottom": 32}


def polygon(options=0):
    shape = ImagejRoi.frompoints(KNOTS)
    shape.roitype, shape.options = ROI_TYPE.POLYGON, ROI_OPTIONS(options)
    return shape


def curved():
    path = np.float32([0, 5, 5, 3, 30, -5, 60, 20, 40, 40, 2, 10, 50, 5, 5, 4])
    return ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=path, **BOUNDS)


SHAPES = {
    "polygon": polygon(),
    "spline": polygon(ROI_OPTIONS.SPLINE_FIT),
    "oval": ImagejRoi(roitype=ROI_TYPE.OVAL, **BOUNDS),
    "rounded": ImagejRoi(roitype=ROI_TYPE.RECT, rounded_rect_arc_size=18, **BOUNDS),
    "curved": curved(),
}
# The count of pixels and the sum of their indices, as ImageJ 1.53t fills each shape in a picture 64 pixels wide.
FILLED = {
    "polygon": (1043, 1526618),
    "spline": (1434, 1912465),
    "oval": (788, 977514),
    "rounded": (932, 1156146),
    "curved": (1207, 1678635),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_shape_has_imagejs_pixels(name):
    SHAPES[name].tofile("x.roi")
    (region,) = read_regions("x.roi", (60, 64))
    tolerance = 1e-3 if name in ("spline", "curved") else 0  # ImageJ draws a curve with other points.
    assert (len(region.pixels), region.pixels.sum()) == pytest.approx(FILLED[name], rel=tolerance)
