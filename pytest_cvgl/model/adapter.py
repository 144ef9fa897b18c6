"""The contract between a model and the plugin."""

from typing import Any, ClassVar

import torch

from pytest_cvgl.errors import OptionError


class Model(torch.nn.Module):
    """An adapter: the thin class through which a user's network is scored.

    Users derive from `RetrievalModel`, `LocalizationModel` or both. Each scoring process builds
    one instance, checks it, and keeps it for the whole run.

    Any method may declare a further parameter, `meta`. The signatures here are open, so that type
    checkers accept an override with or without it.
    """

    default_data: ClassVar[str | None] = None
    """The dataset to use without `--cvgl-data`. Only training-free examples should set it."""

    batch_dependent: bool = False
    """Set this if an answer depends on the rest of its batch by design, as in test-time adaptation.

    The self-check otherwise fails such a model. Its scores compare only at one batch size.
    """

    def prepare_ground(self, *args: Any, **kwargs: Any) -> Any:
        """`(image)`: one corrupted H×W×3 `uint8` RGB array, to an array, tensor or dict of them.

        It runs on the CPU in a loader process, on that process's own copy of the adapter.
        """
        return args[0]

    def prepare_aerial(self, *args: Any, **kwargs: Any) -> Any:
        """`(image)`: as `prepare_ground`, for a tile. `--cvgl-view` can corrupt these too."""
        return args[0]

    def encode_ground(self, *args: Any, **kwargs: Any) -> Any:
        """`(batch)`: prepared images, stacked on the device, to one row for each.

        A model with both roles may return a dict. Retrieval keeps only its "descriptor".
        """
        return args[0]

    def encode_aerial(self, *args: Any, **kwargs: Any) -> Any:
        """`(batch)`: as `encode_ground`, for tiles."""
        return args[0]


class RetrievalModel(Model):
    """Ranks a gallery of tiles for each ground image. Define both `encode_*` methods."""

    def similarity(self, *args: Any, **kwargs: Any) -> Any:
        """`(ground, aerial)`: Q and G descriptors to Q×G scores. The default is their cosine."""
        ground, aerial = (torch.nn.functional.normalize(rows.flatten(1)) for rows in args)
        return ground @ aerial.T


class LocalizationModel(Model):
    """Finds the camera in a given tile. Define `localize`."""

    def localize(self, *args: Any, **kwargs: Any) -> Any:
        """`(ground, aerial)`: B encoded pairs to B×2 `(x, y)`, or to a `Pose`.

        These are fractions of the native tile's width and height, from its top-left corner. A
        `Pose` adds a heading, a confidence or both.
        """
        raise NotImplementedError


_ROLES: dict[str, tuple[type[Model], tuple[str, ...]]] = {
    "retrieval": (RetrievalModel, ("encode_ground", "encode_aerial")),
    "localization": (LocalizationModel, ("localize",)),
}


def roles_of(adapter: type) -> tuple[str, ...]:
    roles = {name: role for name, role in _ROLES.items() if issubclass(adapter, role[0])}
    if not roles:
        raise OptionError(
            f"{adapter.__name__} is not an adapter. Derive it from pytest_cvgl.RetrievalModel "
            "or pytest_cvgl.LocalizationModel."
        )
    for base, required in roles.values():
        for method in required:
            if getattr(adapter, method) is getattr(base, method):
                raise OptionError(f"{adapter.__name__} is a {base.__name__}: define {method}.")
    return tuple(roles)
