"""The command line of `cvgl-train`."""

import argparse
from functools import partial
from pathlib import Path

import torch

from pytest_cvgl import enhance

from .chunks import PRECISIONS

MODELS = (
    *("cvft", "cvlocationtrans", "cvmnet", "dsm", "geodtr", "l2ltr", "mcc", "oricnn", "safa"),
    *("sample4geo", "transgeo", "vigor-baseline"),
)
_FAMILIES = ("cvusa", "cvact", "vigor", "robotcar", "kitti", "university")


def parser() -> argparse.ArgumentParser:
    purpose = "Train an example model on a dataset's training split, by its paper's recipe."
    parser = argparse.ArgumentParser("cvgl-train", description=purpose)
    add = parser.add_argument
    add_pairs = partial(add, metavar="KEY=VALUE", action="append", default=[], type=_pair)
    add("model", choices=MODELS)
    add("--data", metavar="NAME[=PATH]", required=True, help="the dataset, as for --cvgl-data")
    add_pairs("--data-arg", help="an argument of the dataset, as for --cvgl-data-arg")
    add("-o", "--output", type=Path, required=True, help="the weights file, saved every epoch")
    add("--resume", action="store_true", help="go on from the output file, if it exists")
    add_pairs("--set", help="change one of the model's sizes, as in width=16")
    add("--from-scratch", action="store_true", help="do not download an ImageNet backbone")
    add("--stage1", type=Path, metavar="WEIGHTS", help="train transgeo's stage 2 from this file")
    add("--like", choices=_FAMILIES, help="crop and resize your images as this dataset's are")
    add("--seed", type=int, default=0, help="the seed of every random draw")

    add = parser.add_argument_group("hardware").add_argument
    # A GPU that torch cannot use is counted too, so that it is an error and no silent fallback.
    gpu_or_cpu = "cuda" if torch.cuda.device_count() else "cpu"
    add("--device", type=_device, default=gpu_or_cpu, help="the default is a GPU, if there is one")
    add("--precision", choices=PRECISIONS, help="the default is bfloat16 on a GPU that has it")
    chunks = "save memory by running N pairs at a time, for the same loss; 0 runs the whole batch"
    add("--chunk-size", type=int, metavar="N", help=chunks)

    group = parser.add_argument_group("robustness")
    add = group.add_argument
    add("--turns", action="store_true", help="mirror and turn each panorama with its tile")
    shares = "enhance none, all or half of the ground images, by default with CLAHE"
    add("--strategy", choices=enhance.STRATEGIES, default="standard", help=shares)
    add, files = group.add_mutually_exclusive_group().add_argument, ("STYLES", "ENCODER", "DECODER")
    add("--stylize", type=Path, nargs=3, metavar=files, help="use AdaIN in place of CLAHE")
    add("--corrupt", metavar="LIST", help="use these subsets in place of CLAHE")

    add = parser.add_argument_group("changes to the paper's recipe").add_argument
    add("--epochs", type=int)
    add("--batch-size", type=int)
    add("--learning-rate", type=float)
    add("--weight-decay", type=float)
    add("--cosine", action=argparse.BooleanOptionalAction, help="warm up, then decay the rate")
    add("--asam", type=float, metavar="RHO", help="ASAM's radius; 0 turns ASAM off")
    return parser


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write KEY=VALUE, not {text!r}")
    return key, value


def _device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError):
        raise argparse.ArgumentTypeError(
            f"torch has no device {name} here that it can use. Check the driver, or add "
            "--device cpu."
        ) from None
