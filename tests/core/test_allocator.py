import numpy as np

from scitool.core.allocator import aligned_floats


def test_floats_start_on_a_cache_line_wherever_the_heap_puts_them():
    arrays = [aligned_floats(3, columns) for columns in range(1, 40)]
    for columns, array in enumerate(arrays, 1):
        array[:] = columns
    for columns, array in enumerate(arrays, 1):
        assert array.ctypes.data % 64 == 0
        assert array.flags.c_contiguous
        np.testing.assert_array_equal(array, np.full((3, columns), columns, np.float32), strict=True)
