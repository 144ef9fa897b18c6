"""TransGeo (Zhu et al., 2022): two DeiTs. Stage 2 looks closer, at only the telling patches."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.functional import interpolate

import pytest_cvgl

from .parts import extras
from .parts.branches import TwoBranches
from .parts.checkpoints import State, renamed, wrong_checkpoint
from .parts.pixels import IMAGENET, Image, Normalize, Size, middle_half, resize
from .parts.trainable import Recipe, Settings, Untrained, Weights

PATCH = 16
SPECIAL_TOKENS = 2  # class and distillation
KEPT_SHARE = 0.64
ZOOM = 1.25  # of stage 2's tile over stage 1's
# By the lengths of the two position embeddings: ground size, stage 1's tile side, stage.
_RELEASED = {
    (268, 258): ((112, 616), 256, 1),
    (268, 402): ((112, 616), 256, 2),
    (802, 402): ((320, 640), 320, 1),
    (802, 627): ((320, 640), 320, 2),
}
_RENAMES = {"^query_net": "ground.deit", "^reference_net": "aerial.deit"}


class TransGeo(TwoBranches):
    recipe = Recipe(1e-4, batch_size=32, epochs=100, weight_decay=0.03, cosine=True, asam=2.5)
    where_to_get_weights = "The authors link them from github.com/Jeff-Zilence/TransGeo2022."
    ground: "Deit"
    aerial: "Deit"

    def __init__(
        self,
        weights: Weights = None,
        dataset: str | None = None,
        stage1: Path | None = None,
        approximate: bool = False,
    ) -> None:
        """Stage 2 takes its attention maps from `stage1`'s weights, or `approximate`s them."""
        first = TransGeo(stage1, dataset, approximate=True) if stage1 else None
        if first and isinstance(weights, Untrained):
            weights = Untrained({**first.settings, "stage": 2, "guided": True})
        super().__init__(weights, dataset)
        if first:
            self._follow(first, continues=isinstance(weights, Untrained))
        if self.stage == 1 or self.guide:
            return
        if isinstance(weights, Untrained) and not approximate:
            raise pytest_cvgl.OptionError("Stage 2 is trained from stage 1. Add --stage1=WEIGHTS.")
        if not approximate:
            raise pytest_cvgl.ModelError(
                "These are stage-2 weights, which choose patches by stage 1's attention. "
                "Add --cvgl-model-arg=stage1=PATH, or approximate=true to use their own attention, "
                "which gives scores that are not the paper's."
            )
        warnings.warn("TransGeo's attention is approximate, and so are its scores.", stacklevel=2)

    def build(
        self,
        pretrained: bool,
        backbone: str = "deit_small_distilled_patch16_224",
        depth: int = 12,
        ground_size: Size | None = None,
        aerial_side: int | None = None,
        stage: int = 1,
        guided: bool = False,
    ) -> None:
        """`aerial_side` is stage 1's. A `guided` stage 2 holds a copy of that stage's network."""
        self.ground_size = ground_size or ((320, 640) if self.family == "vigor" else (112, 616))
        side = aerial_side or (320 if self.family == "vigor" else 256)
        self.settings |= {"ground_size": self.ground_size, "aerial_side": side}
        self.stage, self.normalize = stage, Normalize(IMAGENET)
        self.coarse, self.fine = (side, side), (round(side * ZOOM),) * 2
        self.ground = Deit(backbone, pretrained, depth, self.ground_size)
        self.aerial = Deit(backbone, pretrained, depth, self.fine if stage == 2 else self.coarse)
        self.guide = Deit(backbone, False, depth, self.coarse) if guided else None

    def from_authors(self, saved: State, path: Path) -> tuple[Settings, State]:
        state = renamed(saved["state_dict"], _RENAMES)
        ground, aerial = (state[f"{view}.deit.pos_embed"].shape[1] for view in ("ground", "aerial"))
        if (ground, aerial) not in _RELEASED:
            raise wrong_checkpoint(
                self, path, f"Its {ground} and {aerial} positions fit no dataset"
            )
        size, side, stage = _RELEASED[ground, aerial]
        return {"ground_size": size, "aerial_side": side, "stage": stage}, state

    def prepare_ground(self, image: Image) -> Image:
        cropped = middle_half(image) if self.family == "cvact" else image
        return resize(cropped, self.ground_size, "pillow")

    def prepare_aerial(self, image: Image) -> Image | dict[str, Image]:
        if self.stage == 1:
            return resize(image, self.coarse, "pillow")
        sizes = {"fine": self.fine, "guiding": self.coarse if self.guide else self.fine}
        return {name: resize(image, size, "pillow") for name, size in sizes.items()}

    def encode_aerial(self, batch: Any) -> torch.Tensor:
        if self.stage == 1:
            return super().encode_aerial(batch)
        with torch.no_grad():
            attention = (self.guide or self.aerial).attention(self.normalize(batch["guiding"]))
        as_png = (255 * attention).round() / 255  # the authors pass it on in 8-bit files
        return self.aerial.forward(self.normalize(batch["fine"]), as_png)

    def _follow(self, first: "TransGeo", continues: bool) -> None:
        if (first.stage, self.stage) != (1, 2) or first.coarse != self.coarse:
            raise pytest_cvgl.ModelError(
                "weights= must be stage 2, and stage1= the stage 1 that it was trained from."
            )
        self.guide = first.aerial
        if continues:
            self.ground.load_state_dict(first.ground.state_dict())
            self.aerial.load_state_dict(first.aerial.zoomed_state(self.aerial.grid))


class Deit(nn.Module):
    def __init__(self, backbone: str, pretrained: bool, depth: int, size: Size) -> None:
        super().__init__()
        self.deit = extras.backbone(backbone, pretrained, depth=depth, img_size=size)
        self.grid = size[0] // PATCH, size[1] // PATCH

    def forward(self, batch: torch.Tensor, attention: torch.Tensor | None = None) -> torch.Tensor:
        """With a B×1×h×w `attention` map, only the patches where it is highest are seen."""
        tokens = self._tokens(batch)
        if attention is not None:
            scores = interpolate(attention, self.grid, mode="bilinear").flatten(1)
            kept = scores.topk(round(KEPT_SHARE * scores.shape[1])).indices + SPECIAL_TOKENS
            patches = tokens.take_along_dim(kept[..., None], dim=1)
            tokens = torch.cat([tokens[:, :SPECIAL_TOKENS], patches], dim=1)
        heads: torch.Tensor = self.deit.forward_head(self.deit.norm(self.deit.blocks(tokens)))
        return heads

    def attention(self, batch: torch.Tensor) -> torch.Tensor:
        """What the last block's special tokens pay to each patch, over its maximum."""
        last = self.deit.blocks[-1]
        projected = last.attn.qkv(last.norm1(self.deit.blocks[:-1](self._tokens(batch))))
        queries, keys, _ = (
            projected.unflatten(2, (3, last.attn.num_heads, -1)).movedim(1, 3).unbind(1)
        )
        shares = (queries[:, :, :SPECIAL_TOKENS] @ keys.mT * last.attn.scale).softmax(dim=3)
        paid: torch.Tensor = shares[..., SPECIAL_TOKENS:].sum(dim=(1, 2))
        return (paid / paid.amax(dim=1, keepdim=True)).view(-1, 1, *self.grid)

    def zoomed_state(self, grid: Size) -> State:
        special, patches = self.deit.pos_embed.detach().tensor_split([SPECIAL_TOKENS], dim=1)
        zoomed = interpolate(patches.mT.unflatten(2, self.grid), grid, mode="bilinear")
        return self.state_dict() | {"deit.pos_embed": torch.cat([special, zoomed.flatten(2).mT], 1)}

    def _tokens(self, batch: torch.Tensor) -> torch.Tensor:
        deit = self.deit
        special = torch.cat([deit.cls_token, deit.dist_token], dim=1).expand(len(batch), -1, -1)
        tokens: torch.Tensor = torch.cat([special, deit.patch_embed(batch)], 1) + deit.pos_embed
        return tokens
