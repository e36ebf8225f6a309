import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from huggingface_hub import constants

from reindrive.config import offline
from reindrive.config.files import WEIGHTS
from reindrive.generators.wan import load_pipeline
from reindrive.perception.detectors import DEFAULT_DETECTOR, load_detector
from reindrive.reward.judge import Judge
from reindrive.traffic.model import Architecture
from reindrive.traffic.words import TextEncoder

CPU = torch.device("cpu")


@pytest.fixture
def broken_hub(monkeypatch):
    """Point the hub's client at a server that gives this status or, for None, hangs up. Returns the paths asked."""

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if server.status:
                self.send_error(server.status)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    def point(status=None):
        server.status, endpoint = status, f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        offline._answers.cache_clear()
        return asked

    asked = []
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield point
        server.shutdown()
    offline._answers.cache_clear()


def test_cached_networks_load_after_one_question_each_to_a_hub_that_is_out_of_reach(broken_hub):
    def load():
        return TextEncoder(Architecture.encoder, CPU), load_detector(DEFAULT_DETECTOR, 0.5, CPU), Judge.load("nano")

    first, *_ = load()
    asked = broken_hub()
    again, *_ = load()
    assert torch.equal(first(["a car"])[0], again(["a car"])[0])
    assert len(asked) == 3 and not constants.HF_HUB_OFFLINE


def test_a_cached_video_model_loads_while_the_hub_is_down(broken_hub, tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--some--model", "0" * 40
    shutil.copytree(WEIGHTS / "models/nano", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    asked = broken_hub(503)
    assert load_pipeline("some/model", torch.float32, torch.float32).transformer.config.vace_layers
    assert len(asked) == 1
