#!/bin/sh
# From calibration captures and a packed raw file to a timed movie. Run it in an empty folder.
set -e

# A stand-in for the lab: a noisy, vignetted 12-bit sensor that saves Mono12p files.
scitool simulate --profile example-cmos-12bit --format raw --calibration 16 --vignette 0.4 --snapshots 2 -o lab

scitool calibrate lab/patterns.raw --dark lab/dark.raw --all-on lab/all_on.raw --repeats 16 --profile example-cmos-12bit
scitool reconstruct lab/raw.raw --profile calibration/profile.toml --align -o frames.tif
scitool eval frames.tif
scitool export frames.tif -o movie.mp4 --fps 5
