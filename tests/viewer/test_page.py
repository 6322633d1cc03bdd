"""The page in a real browser."""

import io
import os
import queue
import re
import urllib.error
import urllib.request
import webbrowser
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from processes import IS_WINDOWS, press_ctrl_c
from scenes import capture

import scitool
from scitool.workflows.page import Page


def expect(locator):
    from playwright.sync_api import expect as expecting

    expecting.set_options(timeout=60_000)
    return expecting(locator)


def middle_of_stage(page, share=0.5):
    box = page.locator("#stage").bounding_box()
    return box["x"] + share * box["width"] + 2, box["y"] + box["height"] / 2 + 2


def shade_at(page, x, y):
    return Image.open(io.BytesIO(page.screenshot())).getpixel((int(x), int(y)))[:3]


def test_stepping_reading_values_and_losing_the_server(cli, serve, page):
    Path("rig.toml").write_text("version = 1\nname = '<img src=x>'\n[coding]\nexposure_ms = 8")
    cli("simulate --size 64x48 --snapshots 3 --profile rig.toml")
    cli("reconstruct raw.mat --mask mask.mat --profile rig.toml -o x.tif --uncertainty sd.tif --snapshots 1:")
    process, address = serve("view x.tif sd.tif truth.mat")
    page.goto(address)
    expect(page.locator("#position")).to_have_text("frame 8 (0\u201323) · 8.5 ms")
    for key in ("ArrowRight", "l", ","):
        page.keyboard.press(key)
    expect(page.locator("#position")).to_contain_text("frame 18 ")
    spot = middle_of_stage(page, 0.25)
    page.mouse.click(*spot)
    expect(page.locator("#trace-about")).to_have_text("x 32, y 24")
    value, error, truth = (
        scitool.load(name)[n, 24, 32] for name, n in (("x.tif", 10), ("sd.tif", 10), ("truth.mat", 18))
    )
    expect(page.locator("#readout")).to_have_text(f"x 32 y 24 {value:.7g} ± {float(f'{error:.2g}'):g} | {truth:.7g}")
    page.fill("#high", "1000")
    page.locator("#high").blur()
    page.keyboard.press("End")
    expect(page.locator("#position")).to_contain_text("frame 23 ")
    assert shade_at(page, *spot)[0] == pytest.approx(scitool.load("x.tif")[-1, 24, 32] * 0.255, abs=1)
    page.keyboard.press(" ")
    expect(page.locator("#position")).not_to_contain_text("frame 23 ")
    expect(page.locator("#record")).to_contain_text("<img src=x>")
    press_ctrl_c(process)
    assert process.wait(30) == 0
    expect(page.locator("#alert")).to_contain_text("Viewing has finished")
    expect(page.locator("body")).to_have_class("finished")


@pytest.mark.skipif(IS_WINDOWS, reason="Windows allows no < or > in a name")
def test_a_wipe_zoom_and_an_odd_name(serve, page):
    np.save("<b>.npy", np.full((2, 40, 60), 100.0))
    np.save("dark.npy", np.zeros((2, 40, 60)))
    page.goto(serve("view <b>.npy dark.npy")[1])
    expect(page.locator("#title")).to_have_text("<b>.npy, dark.npy")
    expect(page.locator("#zoom")).to_have_text("600%")
    page.keyboard.press("w")
    expect(page.locator("#zoom")).to_have_text("1200%")
    right = middle_of_stage(page, 0.6)
    assert shade_at(page, *right) == (0, 0, 0)
    page.mouse.move(*middle_of_stage(page))
    page.mouse.down()
    page.mouse.move(*middle_of_stage(page, 0.8))
    page.mouse.up()
    assert shade_at(page, *right) == (255, 255, 255)
    page.keyboard.press("+")
    expect(page.locator("#zoom")).to_have_text("2400%")


def test_a_watched_folder_waits_and_then_shows_its_gauges(serve, page):
    meas, mask, _ = capture(size=(128, 128))
    Path("camera").mkdir()
    np.save("mask.npy", np.roll(mask, 2, 2))
    process, address = serve("watch camera --mask mask.npy --method gap-tv")
    page.goto(address)
    expect(page.locator("#waiting")).to_be_visible()
    tifffile.imwrite("camera/one.tif", meas)
    expect(page.locator("#waiting")).to_be_hidden()
    expect(page.locator(".gauge output").nth(1)).to_contain_text("\u22122.0")
    assert float(page.locator(".gauge output").first.text_content()) > 0.9
    expect(page.locator("#status")).to_contain_text(re.compile(r"1 arrived, last file [1-9]\d* s ago"))
    process.kill()
    expect(page.locator("#alert")).to_contain_text("See the terminal")


def test_a_region_and_a_measurement_line_up_and_an_uncertainty_shows_on_the_right(cli, serve, page):
    cli("simulate --size 64x48 --snapshots 3")
    cli("reconstruct raw.mat --mask mask.mat --roi 20,10,32,32 --snapshots 1:2 -o x.tif --uncertainty sd.tif")
    page.set_viewport_size({"width": 720, "height": 720})
    page.goto(serve("view truth.mat x.tif sd.tif raw.mat")[1])
    expect(page.locator("#no-times")).to_contain_text("the file states none")
    assert (
        page.evaluate("document.documentElement.scrollWidth") == page.locator("#stage").bounding_box()["width"] == 720
    )
    page.locator("#gamma").click()
    page.keyboard.press("l")
    page.mouse.move(*middle_of_stage(page, 0.25))
    truth, value, error = (
        scitool.load(name)[at]
        for name, at in (("truth.mat", (10, 24, 32)), ("x.tif", (2, 14, 12)), ("sd.tif", (2, 14, 12)))
    )
    expect(page.locator("#readout")).to_have_text(f"x 32 y 24 {truth:.7g} | {value:.7g} ± {float(f'{error:.2g}'):g}")
    expect(page.locator("#overlay")).to_be_visible()
    page.select_option("#left", label="x.tif")
    page.select_option("#right", label="raw.mat")
    page.mouse.move(*middle_of_stage(page, 0.25))
    expect(page.locator("#readout")).to_contain_text(f"| {scitool.load('raw.mat', 'measurement')[1, 26, 36]:.7g}")
    expect(page.locator("#no-times")).to_contain_text("exposure_ms")
    page.keyboard.press("End")
    expect(page.locator("#position")).to_have_text("frame 23 (0\u201323)")


def test_a_pedestal_a_nan_a_long_trace_and_a_replaced_file(serve, page):
    frames = np.broadcast_to(np.linspace(1000, 1004, 41), (600, 40, 41)).copy()
    frames[1, 0, 0] = np.nan
    np.save("x.npy", frames)
    page.goto(serve("view x.npy")[1])
    expect(page.locator("#position")).to_have_text("frame 0 (0\u2013599)")
    assert shade_at(page, *middle_of_stage(page))[0] == pytest.approx(128, abs=2)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#alert")).to_contain_text("NaN")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#alert")).to_be_hidden()
    page.mouse.click(*middle_of_stage(page))
    expect(page.locator("#trace-about")).to_have_text("x 20, y 20")
    page.locator("#trace").click(position={"x": page.locator("#trace").bounding_box()["width"] - 2, "y": 50})
    expect(page.locator("#position")).to_contain_text("frame 599 ")
    np.save("new.npy", np.full((3, 40, 41), 7.0))
    Path("new.npy").replace("x.npy")
    expect(page.locator("#position")).to_have_text("frame 2 (0\u20132)")
    expect(page.locator("#high")).to_have_value("7")


def test_the_browser_is_started_without_the_token_on_its_command_line(monkeypatch):
    links, said = queue.Queue(), []
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setattr(webbrowser, "open", links.put)
    with Page(0, True, said.append).open([], str):
        link, address = links.get(timeout=30), re.search(r"http://\S+", said[0])[0]
        file = Path(urllib.request.url2pathname(link.removeprefix("file://")))
        assert address in file.read_text()
        assert os.name == "nt" or not file.parent.stat().st_mode & 0o077
    assert not file.exists()


def test_the_server_gives_only_its_inputs_and_only_to_its_own_name_with_its_token(serve):
    np.save("x.npy", np.ones((2, 8, 8)))
    address = serve("view x.npy")[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def status(path, start=address, **headers):
        try:
            return opener.open(urllib.request.Request(start + path, headers=headers)).status
        except urllib.error.HTTPError as error:
            return error.code

    assert [status("api/frame/0/1"), status("", Host="localhost:9000")] == [200, 200]
    assert {
        status(path) for path in ("x.npy", "../server.py", "api/frame/0/2", "api/frame/1/0", "api/trace/0?x=-1")
    } == {404}
    bare = re.match(r"http://[^/]+/", address)[0]
    assert {status(path, bare) for path in ("", "main.js", "api/about", "api/frame/0/0", "0123/api/about")} == {403}
    assert status("", address.removesuffix("/")) == 200
    assert {status("api/about", Host=name) for name in ("example.test", "127.0.0.1.example.test:80")} == {403}
