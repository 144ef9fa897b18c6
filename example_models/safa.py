"""SAFA (Shi et al., 2019): polar tiles, VGG16, and eight learned weightings of its positions."""

from .parts.branches import TwoBranches
from .parts.pixels import IMAGENET, Image, Normalize, Size, polar, strip
from .parts.spatial_maps import safa_branch
from .parts.trainable import Recipe


class Safa(TwoBranches):
    recipe = Recipe(learning_rate=1e-5, batch_size=32, epochs=100)
    where_to_get_weights = "Train them with cvgl-train safa. For the authors' own, use onnx."

    def build(
        self, pretrained: bool, size: Size = (112, 616), width: int = 64, stages: int = 5
    ) -> None:
        self.size, self.normalize = size, Normalize(IMAGENET)
        self.ground, self.aerial = (safa_branch(size, stages, width, pretrained) for _ in range(2))

    def prepare_ground(self, image: Image) -> Image:
        return strip(image, self.family, self.size, "area")

    def prepare_aerial(self, image: Image) -> Image:
        return polar(image, self.size)
