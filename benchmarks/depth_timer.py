"""Time depth weights in a process of their own, so that another version or instruction set can take turns with it.

Each line of input names weights, and is answered with the CPU seconds for one picture.
"""

import sys
import time

import cv2

import scitool
from scitool.core import allocator
from scitool.depth.predictor import Picture, Predictor


def main() -> None:
    cv2.setNumThreads(1)
    getattr(allocator, "own_process", lambda: None)()  # As the command does. The baseline needs no telling.
    pictures = [Picture(scitool.load(path)[0], 255) for path in sys.argv[1:]]
    predictors: dict[str, Predictor] = {}
    with allocator.reusing_memory():
        for weights in map(str.strip, sys.stdin):
            if weights not in predictors:
                predictors[weights] = Predictor(weights, None, "cpu")
                list(predictors[weights].predict(pictures))
            started = time.process_time()
            list(predictors[weights].predict(pictures))
            print((time.process_time() - started) / len(pictures), flush=True)


if __name__ == "__main__":
    main()
