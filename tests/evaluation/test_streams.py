"""The order of work on a GPU's streams, with stand-ins for them. test_gpu.py has the real thing."""

from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import torch

from pytest_cvgl import evaluate, open_dataset
from pytest_cvgl.model import calls
from pytest_cvgl.model.streams import Uploader
from support.adapters import Pixels
from support.layouts import write_cvusa


def test_a_block_is_read_only_once_the_next_one_has_a_batch_under_way(tmp_path, monkeypatch):
    class Logs(Pixels):
        def encode(self, view, batch):
            log.extend([view[0]] * (len(batch) == 32))
            return batch.flatten(1)

    @contextmanager
    def on_stream(stream):
        yield
        log.append(")")

    log, dataset = [], open_dataset("cvusa", write_cvusa(tmp_path, 128))
    plain = evaluate(Pixels(), dataset, "fog-5", device="cpu")
    side = SimpleNamespace(wait_event=lambda event: log.append(f"({event}"))
    current = SimpleNamespace(record_event=lambda: sum(map(log.count, "ag")))
    monkeypatch.setattr(calls, "side_stream", lambda _: side)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: current)
    monkeypatch.setattr(torch.cuda, "stream", on_stream)
    np.testing.assert_equal(
        evaluate(Logs(), dataset, "fog-5", device="cpu").outcomes, plain.outcomes
    )
    # A letter is a batch. In brackets is a read, with the number of batches that it waited for.
    assert "".join(log) == "aaa(2)a(4)" + "ggg(6)g(8)" + "ggg(10)g(12)"


def test_float64_is_not_sent_to_a_device_that_lacks_it(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    doubles = torch.zeros(2, dtype=torch.float64)
    kinds = [Uploader(torch.device(name))(doubles).dtype for name in ("mps", "cpu")]
    assert kinds == [torch.float32, torch.float64]
