"""L2LTR (Yang et al., 2021): a ResNet and a ViT whose keys come from the block before."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn.functional import linear, normalize, scaled_dot_product_attention

from .parts.branches import TwoBranches
from .parts.checkpoints import State, renamed
from .parts.extras import backbone, require
from .parts.pixels import IMAGENET, Image, Normalize, Size, polar, strip
from .parts.trainable import Recipe, Settings

_RENAMES = {
    r"^transformer\.(embeddings|encoder)": "vit",
    "position_embeddings": "pos_embed",
    "patch_embeddings": "patch_embed.proj",
    "hybrid_model": "patch_embed.backbone",
    "root": "stem",
    r"body\.block(\d)\.unit(\d)": lambda at: f"stages.{int(at[1]) - 1}.blocks.{int(at[2]) - 1}",
    "downsample": "downsample.conv",
    "gn_proj": "downsample.norm",
    r"\.gn": ".norm",
    r"vit\.layer\.(\d+)\.attention_norm_2": r"key_norms.\1",
    r"\.layer\.": ".blocks.",
    "attention_norm_1": "norm1",
    "ffn_norm": "norm2",
    "ffn": "mlp",
    r"attn\.out": "attn.proj",
    "encoder_norm": "norm",
}


class L2ltr(TwoBranches):
    recipe = Recipe(1e-4, batch_size=32, epochs=200, weight_decay=0.03, cosine=True, chunk_size=16)
    where_to_get_weights = (
        "The authors link them from github.com/yanghongji2007/cross_view_localization_L2LTR."
    )

    def build(
        self,
        pretrained: bool,
        size: Size = (128, 512),
        depth: int = 12,
        width: int = 768,
        blocks: tuple[int, int, int] = (3, 4, 9),
    ) -> None:
        """`depth` and `width` size the transformers, and `blocks` the ResNets."""
        self.size, self.normalize = size, Normalize(IMAGENET)
        self.ground, self.aerial = (
            Hybrid(pretrained, size, depth, width, blocks) for _ in range(2)
        )

    def from_authors(self, saved: State, path: Path) -> tuple[Settings, State]:
        state: State = {}
        for view, entry in {"ground": "model_grd", "aerial": "model_sat"}.items():
            state |= renamed(saved[entry], _RENAMES | {"^": f"{view}."})
        for key in [key for key in state if ".query." in key]:
            parts = [state.pop(key.replace("query", part)) for part in ("query", "key", "value")]
            state[key.replace("query", "qkv")] = torch.cat(parts)
        return {}, state

    def prepare_ground(self, image: Image) -> Image:
        return strip(image, self.family, self.size, "pillow")

    def prepare_aerial(self, image: Image) -> Image:
        return polar(image, self.size)


class Hybrid(nn.Module):
    def __init__(
        self, pretrained: bool, size: Size, depth: int, width: int, blocks: tuple[int, ...]
    ) -> None:
        super().__init__()
        changes = {"num_classes": 0, "pos_drop_rate": 0.1, "proj_drop_rate": 0.1}
        self.vit = backbone(
            "vit_base_r50_s16_384",
            pretrained,
            img_size=size,
            depth=depth,
            embed_dim=width,
            **changes,
        )
        resnet, start = authors_resnet(blocks), self.vit.patch_embed.backbone.state_dict()
        resnet.load_state_dict({key: start[key] for key in resnet.state_dict()})
        self.vit.patch_embed.backbone = resnet
        self.key_norms = nn.ModuleList(nn.LayerNorm(width, 1e-6) for _ in range(depth))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        vit = self.vit
        tokens = torch.cat([vit.cls_token.expand(len(batch), -1, -1), vit.patch_embed(batch)], 1)
        earlier = tokens = vit.pos_drop(tokens + vit.pos_embed)
        for block, key_norm in zip(vit.blocks, self.key_norms, strict=True):
            attended = attend(block.attn, block.norm1(tokens), key_norm(earlier))
            earlier, tokens = tokens, tokens + attended
            tokens = tokens + block.mlp(block.norm2(tokens))
        return normalize(vit.norm(tokens[:, 0]))


def attend(attention: Any, tokens: torch.Tensor, for_keys: torch.Tensor) -> torch.Tensor:
    layers = zip(attention.qkv.weight.chunk(3), attention.qkv.bias.chunk(3), strict=True)
    queries, keys, values = (
        linear(source, *layer).view(*source.shape[:2], attention.num_heads, -1).transpose(1, 2)
        for source, layer in zip((tokens, for_keys, tokens), layers, strict=True)
    )
    attended = scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
    projected: torch.Tensor = attention.proj(attended)
    return projected


def authors_resnet(blocks: tuple[int, ...]) -> Any:
    """timm's hybrid pads as TensorFlow does, and normalizes its shortcuts in 32 groups."""
    layers = require("timm.layers")
    resnet = require("timm.models").ResNetV2(
        layers=blocks,
        num_classes=0,
        global_pool="",
        preact=False,
        conv_layer=partial(layers.StdConv2d, eps=1e-5),
        norm_layer=partial(layers.GroupNormAct, num_groups=32, eps=1e-6),
    )
    for stage in resnet.stages:
        shortcut = stage.blocks[0].downsample
        shortcut.norm = nn.GroupNorm(shortcut.conv.out_channels, shortcut.conv.out_channels, 1e-5)
    return resnet
