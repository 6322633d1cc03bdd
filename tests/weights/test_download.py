"""`--weights stformer-base`, against a server on loopback."""

import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pooch
import pytest
import torch
from scenes import capture, record

import scitool
from scitool.methods.stformer.network import Architecture, STFormer
from scitool.weights import download

RUN = "reconstruct c.npz -o x.npy --force --weights stformer-base"
pytestmark = pytest.mark.filterwarnings("ignore::scitool.ScitoolWarning")  # Random weights give poor frames.


@pytest.fixture
def server(monkeypatch, tmp_path):
    """It holds a tiny checkpoint in the published one's place, and counts the requests."""
    named, requests = download.DOWNLOADS["stformer-base"], []
    file = tmp_path / "site" / named.repository / named.commit / named.path
    file.parent.mkdir(parents=True)
    torch.manual_seed(0)
    torch.save({"model_state_dict": STFormer(Architecture(4, 1)).state_dict()}, file)

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            requests.append(self.path)

    http = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site"))
    threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_SERVER", f"http://127.0.0.1:{http.server_port}")
    monkeypatch.setitem(download.DOWNLOADS, "stformer-base", replace(named, blob_id=download.blob_id(file)))
    monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache" / name)
    meas, mask, _ = capture(size=(16, 20))
    np.savez("c.npz", meas=meas, mask=mask)
    cached = tmp_path / "cache" / "scitool" / "stformer_base.pth"
    yield SimpleNamespace(file=file, cached=cached, requests=requests, http=http, meas=meas, mask=mask)
    http.shutdown()
    http.server_close()


def test_it_is_fetched_once_and_needs_no_peak(cli, server):
    cli("reconstruct c.npz -o x.npy --method gap-tv")
    assert not server.requests
    cli(RUN)
    assert (record("x.npy")["method"], record("x.npy")["peak"]) == ("stformer", 255)
    by_name = scitool.reconstruct(server.meas, server.mask, weights="STFormer-Base")
    np.testing.assert_array_equal(by_name, np.load("x.npy"))
    np.testing.assert_array_equal(by_name, scitool.reconstruct(server.meas, server.mask, weights=server.file, peak=255))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--frames 4", "gray ones of 4"), ("--bayer RGGB", "Bayer ones of 8"), ("--method unrolled", "for stformer")],
)
def test_an_unsuitable_capture_is_refused_before_any_download(cli, server, flags, cause):
    assert cause in cli.refuses(f"{RUN} {flags}")
    assert not server.requests


def test_other_content_is_never_kept_or_used(cli, server):
    server.file.write_bytes(server.file.read_bytes()[:-1])
    assert "not the authors'" in cli.refuses(RUN)
    server.cached.write_bytes(server.file.read_bytes())
    assert "is damaged" in cli.refuses(RUN)


def test_offline_it_says_what_to_copy_where(cli, server):
    server.http.shutdown()
    server.http.server_close()
    message = cli.refuses(RUN)
    assert f"checkpoints/stformer_base.pth, and copy it to {server.cached}" in message
    server.cached.write_bytes(server.file.read_bytes())
    cli(RUN)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_blob_id_is_gits():
    Path("file").write_bytes(bytes(range(256)))
    by_git = subprocess.check_output(["git", "hash-object", "--no-filters", "file"], text=True)
    assert download.blob_id(Path("file")) == by_git.strip()
