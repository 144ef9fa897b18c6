"""Synthetic checkpoints and inputs, by the rule that the reference outputs were made with."""

import json
import math
import zlib

import numpy as np
import torch


def draw(text, shape):
    return np.random.RandomState(zlib.crc32(text.encode())).uniform(-1, 1, shape)


def scaled(entry, values):
    return torch.tensor(entry["offset"] + entry["scale"] * np.asarray(values)).float()


class Reference:
    def __init__(self, reference_dir, name):
        self.spec = json.loads((reference_dir / f"spec/checkpoints/{name}.json").read_text())

    def state(self, part=None):
        """With `part`, the tensors of that dict or file."""
        prefix, state = f"{part}." if part else "", {}
        for entry in self.spec["state_dict"]:
            if (key := entry["key"]).startswith(prefix):
                counter = key.endswith("num_batches_tracked")
                value = torch.tensor(0) if counter else scaled(entry, draw(key, entry["shape"]))
                state[self.spec["checkpoint"]["key_prefix"] + key.removeprefix(prefix)] = value
        return state

    def inputs(self, case, dtype):
        made = {}
        for name, entry in self.spec["cases"][case]["inputs"].items():
            seed, (*leading, height, width) = entry["seed"], entry["shape"]
            values = draw(seed, entry["shape"])
            if entry["kind"] == "image":
                blocks = draw(
                    f"{seed}/coarse", [*leading, *(math.ceil(n / 24) for n in (height, width))]
                )
                values = blocks.repeat(24, -2).repeat(24, -1)[..., :height, :width]
                values = values + draw(f"{seed}/fine", entry["shape"]) / 2
            made[name] = scaled(entry, values).to(dtype)
        return made

    def check(self, case, dtype, **outputs):
        recorded = self.spec["cases"][case]["outputs"]
        tolerance = self.spec["tolerance"][str(dtype).removeprefix("torch.")]
        assert outputs.keys() == recorded.keys()
        for name, output in outputs.items():
            assert (output.dtype, output.numel()) == (dtype, math.prod(recorded[name]["shape"]))
            values = output.flatten()[[j * (output.numel() - 1) // 63 for j in range(64)]]
            limit = tolerance * recorded[name]["rms"]
            np.testing.assert_allclose(values, recorded[name]["values"], 0, limit, err_msg=name)
