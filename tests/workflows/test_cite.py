import json
import platform
import re
from pathlib import Path

import numpy as np
import pytest
from scenes import capture

import scitool
from scitool.io.discovery.source import Source
from scitool.workflows.cite.paragraph import Paragraph

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture
def inputs():
    meas, mask, _ = capture(snapshots=2, noise=3)
    np.savez("c.npz", meas=meas, mask=mask)
    return meas, mask


def test_the_paragraph_follows_the_record_and_cites_what_it_lists(cli, inputs):
    np.savez("moved.npz", meas=inputs[0], mask=np.roll(inputs[1], 1, 2))
    cli("reconstruct moved.npz --method gap-tv --iterations 7 -o r.h5 --positions spots.csv")
    text, bibtex = cli("cite r.h5").out, cli("cite r.h5 --bibtex").out
    for fact in (
        "7 iterations",
        "mask moved",
        f"scitool {scitool.__version__}",
        platform.python_version(),
        np.__version__,
    ):
        assert fact in text
    cited = {f"{name.lower()}{year}" for name, year in re.findall(r"\((\w+)[^()]*, (\d{4})\)", text)}
    assert cited == set(re.findall(r"@\w+\{(\w+),", bibtex)) == {"llull2013", "yuan2016"}
    assert "Spots were located" in cli("cite spots.csv").out
    cli("export r.h5 -o e.tif")
    assert cli("cite e.tif").out == text


@pytest.mark.parametrize("name", ["v1/result.tif", "v0.2.0/result.mat", "v0.2.0/uncertainty.tif"])
def test_an_old_result_gets_no_versions_that_it_did_not_record(cli, name):
    text = cli("cite", SAMPLES / name).out
    assert "Frames were reconstructed" in text and "NumPy" not in text


def test_a_table_stays_plain_and_its_record_lies_beside_it(cli, inputs):
    line = "trace c.npz --region 2,2,20,20 --no-align -o t.csv"
    cli(line)
    assert np.loadtxt("t.csv", delimiter=",", skiprows=1, comments=None).shape[1] == 3
    record = json.loads(cli("info t.csv --json").out)["record"]
    assert record["kind"] == "traces" and record["inputs"]["measurement"]["sha256"]
    Path("t.csv").write_text("edited\n")
    assert "has changed" in cli("cite t.csv").err
    Path("t.csv").unlink()
    cli(line)  # The record of a deleted table is not in the way.
    Path("t.csv").unlink()
    Path("t.csv.json").write_text('{"mine": 1}')
    assert "t.csv.json already exists" in cli.refuses(line)


def test_a_result_exported_from_python_has_a_record(cli, inputs):
    result = scitool.solve(*inputs, "gap-tv", iterations=5)
    scitool.export(result, "solved.tif")
    scitool.export(inputs[0], "raw.tif")
    assert "5 iterations" in cli("cite solved.tif").out and np.array_equal(scitool.load("solved.tif"), result.frames)
    assert "no record of their own" in cli("cite raw.tif").out
    assert np.array_equal(scitool.load("raw.tif", "measurement"), inputs[0])
    assert "has no record" in cli.refuses("cite c.npz")


def test_a_spectrum_says_where_its_times_came_from(cli, inputs):
    Path("p.toml").write_text("version = 1\n[coding]\nframes = 8\nexposure_ms = 8.0\nperiod_ms = 20.0\n")
    line = "trace c.npz --region 2,2,20,20 --no-align --spectrum s.csv --force"
    assert "dead time" not in cli(line).out
    assert "assumed to follow each other" in cli("cite s.csv").out
    cli(f"{line} --profile p.toml")
    text = cli("cite s.csv").out
    assert "one every 20 ms with 12 ms of dead time" in text and "assumed" not in text


def test_the_shipped_stformer_names_the_solves_that_it_starts_from(cli, inputs):
    cli("reconstruct c.npz --method gap-tv --iterations 2 --no-align -o r.npy")
    weights = {"path": "/lib/scitool/weights/stformer-s.safetensors", "sha256": "0" * 64}
    changes = {"method": "stformer", "settings": {"weights": weights, "separate": False}}
    text = Paragraph(Source.open("r.npy").record.model_copy(update=changes), Path("r.npy")).text
    assert "mean of four solves" in text and "The unrolled network solved adjacent snapshots together" in text
