"""Train an example model on a dataset's training split, by its paper's recipe."""

import argparse
import ast
import shlex
import sys
import tempfile
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import numpy as np
import torch

import pytest_cvgl
from pytest_cvgl import OptionError, enhance

from ..parts.checkpoints import read_checkpoint
from ..parts.trainable import Recipe, Trainable, Untrained, family_of
from .chunks import default_precision
from .loop import Training
from .options import parser
from .pairs import Batches, Epochs
from .suitability import check_suitable

# The data may move, so its pairs are compared in place of its options. The run may move to other
# hardware too.
_MAY_CHANGE_ON_RESUMING = (
    *("output", "resume", "epochs", "data", "data_arg"),
    *("device", "precision", "chunk_size"),
)
_CORRUPTION_DRAWS = 64
_ARGUMENTS_FOR_ONE_SPLIT = ("demo", "vigor-cross")  # a training size, or the training cities


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    try:
        train(options)
    except (pytest_cvgl.CvglError, OSError) as error:
        print("ERROR:", str(error).replace("--cvgl-data", "--data"), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. Add --resume to go on from the last save.", file=sys.stderr)
        return 130
    print(_how_to_score(options))
    return 0


def train(options: argparse.Namespace) -> None:
    output: Path = options.output
    recorded = {k: str(v) for k, v in vars(options).items() if k not in _MAY_CHANGE_ON_RESUMING}
    saved = _work_so_far(output, options.resume, recorded)
    adapter: Any = entry_points(group="pytest_cvgl.models")[options.model].load()
    recipe = _recipe(adapter.recipe, options)
    epochs = _training_split(adapter, options)
    dataset = epochs(0)
    check_suitable(adapter, dataset, options)
    if len(dataset.queries) < recipe.batch_size:
        raise OptionError(f"{dataset.name} has {len(dataset.queries)} pairs. Lower --batch-size.")
    transform = _enhancement(options)
    recorded["pairs"] = _pairs_hash(dataset, transform if options.corrupt else None)
    if saved and saved["options"]["pairs"] != recorded["pairs"]:
        raise OptionError(
            f"{output} was trained on other pairs, labels or corruptions. Give those, or name "
            "another output with -o."
        )

    torch.manual_seed(options.seed)
    settings = {key: _literal(value) for key, value in options.set}
    start = Untrained(settings, pretrained=not (options.from_scratch or options.stage1))
    model = _built(adapter, start, options.like or dataset.name, *filter(None, [options.stage1]))
    batches = Batches(model, epochs, recipe.batch_size, options.seed, transform, options.turns)
    precision = options.precision or default_precision(options.device)
    training = Training(model, batches, recipe, options.device, precision)
    if saved:
        training.restore(saved)
        print(f"{output} has had {training.step // batches.per_epoch} of {recipe.epochs} epochs.")
    training.run(output, recorded)


def _work_so_far(output: Path, resume: bool, recorded: dict[str, str]) -> dict[str, Any] | None:
    output.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=output.parent).close()  # fail now, not after an epoch
    if not output.exists():
        return None
    if not resume:
        raise OptionError(
            f"{output} exists. Add --resume to go on with it, or name another with -o."
        )
    saved = read_checkpoint(output)
    for key, value in recorded.items():
        if (before := saved.get("options", {}).get(key)) != value:
            raise OptionError(
                f"{output} was trained with {key.replace('_', '-')} {before}, not {value}. Repeat "
                "that command, or name another output with -o."
            )
    return saved


def _pairs_hash(dataset: pytest_cvgl.Dataset, corruption: enhance.Transform | None) -> str:
    pairs = [(q.id, q.tile, q.positions, q.path.stat().st_size) for q in dataset.queries]
    hasher = sha256(repr(pairs).encode())
    if corruption:  # which may be the user's own, and edited
        image = dataset.queries[0].read()
        for seed in range(_CORRUPTION_DRAWS):
            hasher.update(corruption(image, np.random.default_rng(seed)).tobytes())
    return hasher.hexdigest()


def _how_to_score(options: argparse.Namespace) -> str:
    arguments = dict(options.data_arg)
    words = [f"--cvgl-model={options.model}", f"--cvgl-model-arg=weights={options.output}"]
    if options.like:
        words.append(f"--cvgl-model-arg=dataset={options.like}")
    if arguments.pop("split", "train") != "train":
        return f"Score it on data that it has not seen: pytest {shlex.join(words)} --cvgl-data=..."
    words.append(f"--cvgl-data={options.data}")
    if not options.data.startswith(_ARGUMENTS_FOR_ONE_SPLIT):
        words += (f"--cvgl-data-arg={key}={value}" for key, value in arguments.items())
    return f"Score it: pytest {shlex.join(words)}"


def _recipe(papers: Recipe, options: argparse.Namespace) -> Recipe:
    given = {key: getattr(options, key) for key in Recipe._fields}
    recipe = papers._replace(**{key: value for key, value in given.items() if value is not None})
    if recipe.epochs < 1 or recipe.batch_size < 2 or min(recipe) < 0 or options.seed < 0:
        raise OptionError("Give at least 1 epoch and 2 pairs a batch, and no negative number.")
    if options.stage1 and options.model != "transgeo":
        raise OptionError("Only transgeo has a second stage. Drop --stage1.")
    return recipe


def _training_split(adapter: type[Trainable], options: argparse.Namespace) -> Epochs:
    name, _, path = options.data.partition("=")
    arguments: dict[str, Any] = {"split": "train", **dict(options.data_arg)}
    if adapter.uses_semi_positives and family_of(name) == "vigor":
        arguments.setdefault("pairs", "pos+semi-pos")
    first = pytest_cvgl.open_dataset(name, path, **arguments)
    if family_of(name) != "kitti" or "draw" not in first.protocol:
        return lambda epoch: first

    # KITTI's training tiles are shifted and turned at random. A model could memorize one draw.
    @lru_cache(maxsize=1)
    def drawn(epoch: int) -> pytest_cvgl.Dataset:
        redrawn: dict[str, Any] = arguments | {"draw": int(first.protocol["draw"]) + epoch}
        return pytest_cvgl.open_dataset(name, path, **redrawn) if epoch else first

    return drawn


def _built(adapter: Any, start: Untrained, *arguments: object) -> Trainable:
    try:
        model: Trainable = adapter(start, *arguments)
    except OptionError:
        raise
    except (TypeError, ValueError, RuntimeError, AssertionError, OSError) as error:
        problem = f"{adapter.__name__} cannot be built: {error}"
        advice = "Other sizes, or a machine that is offline, need --from-scratch."
        raise OptionError(f"{problem} {advice}" if start.pretrained else problem) from error
    return model


def _enhancement(options: argparse.Namespace) -> enhance.Transform:
    if options.strategy == "standard" and (options.stylize or options.corrupt):
        raise OptionError("The standard strategy changes no image. Add --strategy.")
    enhancement: enhance.Transform = enhance.clahe
    if options.stylize:
        enhancement = enhance.Stylize(*options.stylize, device=options.device)
    elif options.corrupt:
        enhancement = enhance.Corrupt(options.corrupt)
    return enhance.Strategy(options.strategy, enhancement)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
