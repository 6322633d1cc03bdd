"""The times that a file states reach the result, and a snapshot after a gap keeps its time and its masks."""

import json
import struct
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import capture, record

import scitool
from scitool.io.captures import open_capture
from scitool.io.formats import tiff_writer
from scitool.io.formats.time_stamps import cadence_of, without_rounding
from scitool.io.profiles import load as load_profile

IMAGES = np.random.default_rng(0).integers(0, 255, (5, 16, 24), np.uint8)
RUN = "reconstruct --mask mask.npy --method gap-tv --no-align --force -o out.tif"


@pytest.fixture(autouse=True)
def mask(in_empty_folder):
    np.save("mask.npy", capture(4, (16, 24))[1])


def timing_of(name, **coding):
    profile = load_profile(None).overridden(calibration={"mask": "mask.npy"}, coding=coding)
    return open_capture(name, profile).capture.timing


def starts(name, **coding):
    timing = timing_of(name, **coding)
    return [timing.start_ms(number) for number in range(5)]


def save_video(name, stamps, rate=25):
    with av.open(name, "w") as video:
        stream = video.add_stream("ffv1", rate, width=24, height=16, pix_fmt="gray")
        for image, stamp in zip(IMAGES, stamps, strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="gray")
            frame.pts, frame.time_base = stamp, Fraction(1, rate)
            video.mux(stream.encode(frame))
        video.mux(stream.encode())


def save_ome(times_ms, exposure_ms):
    planes = {"DeltaT": times_ms, "DeltaTUnit": ["ms"] * 5, "ExposureTime": [exposure_ms / 1000] * 5}
    tifffile.imwrite("x.ome.tif", IMAGES, metadata={"axes": "TYX", "TimeIncrement": 9, "Plane": planes})


@pytest.mark.parametrize(
    ("stamps", "numbers"),
    [
        ([0, 10, 20, 30], [0, 1, 2, 3]),
        ([0, 10, 30], [0, 1, 3]),
        ([0, 33, 67, 133, 167, 300, 333], [0, 1, 2, 4, 5, 9, 10]),
        ([0, 10, 20, 39, 40, 50, 60, 70, 80, 90, 100], range(11)),  # One reached the computer late.
        ([0, 10, 20, 30, 40, 55, 65], range(7)),  # A pause is no whole number of periods.
        ([0, 1, 2, 3, 4, 9, 14, 19], range(8)),  # The rate changes.
    ],
)
def test_only_a_whole_number_of_missing_periods_is_a_drop(stamps, numbers):
    assert cadence_of(np.array(stamps, float)).exposure_numbers.tolist() == list(numbers)


@pytest.mark.parametrize(("rate", "is_stated"), [(400, True), (400, False), (300, False), (600, True), (800, True)])
@pytest.mark.parametrize("dropped", [[], [15], [3, 4, 30]])
def test_drops_are_counted_in_stamps_that_are_rounded_to_a_millisecond(rate, is_stated, dropped):
    numbers = np.delete(np.arange(40), dropped)
    cadence = cadence_of(without_rounding(np.floor(numbers * 1000 / rate + 0.5), 1, rate if is_stated else None))
    assert cadence.exposure_numbers.tolist() == numbers.tolist()
    assert cadence.period_ms == pytest.approx(1000 / rate, rel=0.01)


@pytest.mark.parametrize(("name", "rate"), [("x.avi", 25), ("x.mkv", 30), ("x.mkv", 400)])
def test_a_videos_dropped_frame_leaves_a_gap(cli, name, rate):
    save_video(name, [0, 1, 3, 4, 5], rate)
    assert "gap after image 1" in cli(RUN, name).err
    assert record("out.tif")["frame_times_ms"][::4] == pytest.approx(
        np.array([0, 1, 3, 4, 5]) * 1000 / rate + 125 / rate
    )
    with pytest.warns(scitool.ScitoolWarning):
        timing = timing_of(name, exposure_ms=2, period_ms=2)
    assert [timing.start_ms(number) for number in range(5)] == [0, 2, 6, 8, 10]
    assert [timing.dead_time_before(number) for number in range(1, 5)] == [0, 1, 0, 0]


@pytest.mark.filterwarnings("error")
def test_an_even_video_states_only_a_playback_rate():
    save_video("x.mkv", range(5), 30)
    assert starts("x.mkv") == [None] * 5


def test_a_snapshot_after_a_gap_keeps_its_masks_and_its_time(cli):
    _, patterns, scene = capture(12, (16, 24))
    np.save("mask.npy", patterns)
    Path("rig.toml").write_text("version = 1\n[coding]\nframes = 4\nsequence_length = 12\nexposure_ms = 4")
    for folder, numbers in (("whole", range(4)), ("gapped", [0, 1, 3])):
        Path(folder).mkdir()
        for number in numbers:
            tifffile.imwrite(f"{folder}/{number}.tif", np.sum(scene[0] * patterns[4 * (number % 3) :][:4], 0))
        cli(f"{RUN} {folder} --profile rig.toml --peak 255 --noise 0")
        Path("out.tif").rename(f"{folder}.tif")
    np.testing.assert_allclose(scitool.load("gapped.tif")[8:], scitool.load("whole.tif")[12:], atol=1e-3)
    assert record("gapped.tif")["frame_times_ms"][7:9] == [7.5, 12.5]
    assert record("gapped.tif")["exposure_numbers"] == [0, 1, 3]


def test_ome_time_stamps_are_believed_over_its_interval(cli):
    save_ome([100, 110, 120.5, 137, 147], 8)
    assert "uneven time stamps: image 3" in cli(RUN, "x.ome.tif").err
    assert record("out.tif")["frame_times_ms"][::4] == [1, 11, 21.5, 38, 48]


def test_stamps_that_are_closer_than_the_exposure_are_evened_out():
    save_ome([0, 11, 19, 30, 40], 10)
    with pytest.warns(scitool.ScitoolWarning, match="reached the computer"):
        assert starts("x.ome.tif") == [0, 10, 20, 30, 40]


@pytest.mark.parametrize("interval", [{"finterval": 0.004}, {"finterval": 4, "tunit": "ms"}])
def test_imagej_states_its_frame_interval(interval):
    tifffile.imwrite("x.tif", IMAGES, imagej=True, metadata={"axes": "TYX"} | interval)
    assert starts("x.tif") == [0, 4, 8, 12, 16]


def test_micro_managers_separate_files_bring_their_positions_and_times():
    for position in range(2):
        Path(f"run/Pos{position}").mkdir(parents=True)
        names = [f"Pos{position}/img_channel000_position00{position}_time00{time}_z000.tif" for time in range(5)]
        for name, image in zip(names, IMAGES, strict=True):
            Image.fromarray(image // (position + 1)).save(f"run/{name}")
        entries = {f"Metadata-{name}": {"FileName": name, "ElapsedTime-ms": 3 + 7 * n} for n, name in enumerate(names)}
        Path(f"run/Pos{position}/metadata.txt").write_text(json.dumps({"Summary": {}} | entries))
    np.testing.assert_array_equal(scitool.load("run", select={"P": 1}), IMAGES // 2)
    assert starts("run/Pos1") == [0, 7, 14, 21, 28]


def test_a_tiff_result_past_4_gb_keeps_its_frame_interval(cli, monkeypatch):
    monkeypatch.setattr(tiff_writer, "_CLASSIC_MAX_BYTES", 100)
    save_ome([0, 8, 16, 24, 32], 8)
    assert "nonconformant" not in cli(RUN, "x.ome.tif").err
    with tifffile.TiffFile("out.tif") as file:
        assert (file.is_bigtiff, file.imagej_metadata["finterval"], len(file.pages)) == (True, 0.002, 20)


def save_cine(stamps_us, set_rate, is_external=False, packed=None):
    """`packed` is the compression's code, the bits of a pixel, and the images."""
    code, bits, images = packed or (0, 8, IMAGES[:, ::-1])
    setup = bytearray(10_000)
    struct.pack_into("<B", setup, 17, is_external)
    struct.pack_into("<H", setup, 142, len(setup))
    for offset, value in ((768, set_rate), (800, 744), (896, bits), (1568, 10_000)):
        struct.pack_into("<I", setup, offset, value)
    tags = struct.pack("<IHH5Q", 48, 1002, 1, *(10**9 * 2**32 + round(each * 2**32 / 1e6) for each in stamps_us))
    tags += struct.pack("<IHH5I", 28, 1003, 0, *[42950] * 5)
    streams = [np.packbits(each.reshape(-1, 1) >> np.arange(bits)[::-1] & 1).tobytes() for each in images]
    table = 84 + len(setup) + len(tags)
    data = struct.pack("<2s3HiIiI3IQ", b"CI", 44, 0, 1, 0, 5, 0, 5, 44, 84, table, 10**9 * 2**32)
    data += struct.pack("<I2i2H2I2i2I", 40, 24, 16, 1, 16 if packed else 8, code, 0, 0, 0, 0, 0) + setup + tags
    data += struct.pack("<5Q", *(table + 40 + number * (8 + len(streams[0])) for number in range(5)))
    Path("x.cine").write_bytes(data + b"".join(struct.pack("<II", 8, len(each)) + each for each in streams))


@pytest.mark.parametrize(
    ("stamps_us", "set_rate", "is_external", "starts_ms", "numbers"),
    [
        ([0, 28, 57, 85, 114], 35088, False, np.arange(5) / 35.088, None),
        ([0, 1300, 2600, 3900, 5200], 1000, True, np.arange(5) * 1.3, None),
        ([0, 2000, 4000, 6000, 8000], 1000, True, np.arange(5) * 2, None),
        ([0, 2000, 4000, 6000, 8000], 1000, False, np.arange(5) * 2, (0, 2, 4, 6, 8)),
        ([0, 1000, 2100, 3100, 4050], 5000, True, [0, 1, 2.1, 3.1, 4.05], None),
    ],
)
def test_cine_times_are_its_stamps(stamps_us, set_rate, is_external, starts_ms, numbers):
    pytest.importorskip("pims", reason="needs the extra `cameras`")
    save_cine(stamps_us, set_rate, is_external)
    np.testing.assert_array_equal(scitool.load("x.cine"), IMAGES)
    assert starts("x.cine") == pytest.approx(starts_ms, abs=1e-6)
    assert timing_of("x.cine").exposure_numbers == numbers


def test_packed_cine_is_linear_in_light():
    pytest.importorskip("pims", reason="needs the extra `cameras`")
    light = IMAGES / 255
    save_cine(range(5), 10**6, packed=(1024, 12, IMAGES.astype(int) * 16))
    np.testing.assert_array_equal(scitool.load("x.cine"), IMAGES * 16.0)
    signal = np.where(light < 0.018, 4.5 * light, 1.099 * light**0.45 - 0.099)
    save_cine(range(5), 10**6, packed=(256, 10, np.round(64 + 950 * signal).astype(int)))
    np.testing.assert_allclose(scitool.load("x.cine"), 4095 * light, atol=5)


def test_norpix_times_are_its_stamps_and_not_its_playback_rate():
    pytest.importorskip("pims", reason="needs the extra `cameras`")
    header = struct.pack("<I24s2i512s9Id", 0xFEED, b"", 5, 1024, b"", 24, 16, 8, 8, 384, 100, 5, 0, 512, 10.0)
    stamps = [struct.pack("<IHH", 1_700_000_000, ms, 250) for ms in (0, 4, 8, 16, 20)]
    blocks = [(image.tobytes() + stamp).ljust(512, b"\0") for image, stamp in zip(IMAGES, stamps, strict=True)]
    Path("x.seq").write_bytes(header.ljust(8192, b"\0") + b"".join(blocks))
    with pytest.warns(scitool.ScitoolWarning, match="gap after image 2"):
        assert starts("x.seq") == [0, 4, 8, 16, 20]


@pytest.mark.parametrize(("stamps_us", "period_ms"), [([0] * 5, 50), (range(0, 300_000, 60_000), 60)])
def test_andors_period_counts_its_accumulations(monkeypatch, stamps_us, period_ms):
    sif_parser = pytest.importorskip("sif_parser", reason="needs the extra `cameras`")
    IMAGES.astype("<f4").tofile("x.sif")
    about = {"ExposureTime": 0.005, "CycleTime": 0.01, "StackCycleTime": 0.05}
    about |= {f"timestamp_of_{number}": stamp for number, stamp in enumerate(stamps_us)}
    monkeypatch.setattr(sif_parser, "np_open", lambda name, lazy: (np.memmap(name, "<f4", "r", 0, IMAGES.shape), about))
    assert starts("x.sif") == [period_ms * number for number in range(5)]


def test_spe_holds_32_bit_pixels_with_stamps_between_its_frames():
    header, images = bytearray(4100), IMAGES.astype("<u4") << 16
    for offset, kind, value in ((42, "H", 24), (108, "h", 8), (656, "H", 16), (1446, "i", 5), (1992, "f", 2.5)):
        struct.pack_into(f"<{kind}", header, offset, value)
    Path("old.spe").write_bytes(header + images.tobytes())
    struct.pack_into("<f", header, 1992, 3)
    struct.pack_into("<Q", header, 678, 4100 + 5 * 1552)
    frames = [
        image.tobytes() + struct.pack("<qq", 90 + 2500 * n, n) for image, n in zip(images, [1, 2, 3, 5, 6], strict=True)
    ]
    footer = """<SpeFormat xmlns="http://www.princetoninstruments.com/spe/2009"><DataFormat>
        <DataBlock type="Frame" count="5" size="1536" stride="1552">
        <DataBlock type="Region" width="24" height="16" size="1536" stride="1536"/></DataBlock></DataFormat>
        <MetaFormat><MetaBlock><TimeStamp event="ExposureStarted" bitDepth="64" resolution="1000000"/>
        <FrameTrackingNumber bitDepth="64"/></MetaBlock></MetaFormat></SpeFormat>"""
    Path("new.spe").write_bytes(header + b"".join(frames) + footer.encode())
    np.testing.assert_array_equal(scitool.load("old.spe"), images)
    with pytest.warns(scitool.ScitoolWarning, match="gap after image 2"):
        np.testing.assert_array_equal(scitool.load("new.spe"), images)
        assert starts("new.spe") == [0, 2.5, 5, 10, 12.5]
