"""Loading and encoding the tiles that a model has retrieved, which no plan can know in advance."""

from collections.abc import Sequence

from pytest_cvgl.model.batches import Prepared, stacked
from pytest_cvgl.model.calls import CheckedModel, Encoded
from pytest_cvgl.pipeline.loader import Request
from pytest_cvgl.pipeline.loaders import Loaders
from pytest_cvgl.subsets import CLEAN

_BATCHES_KEPT = 4


class RetrievedTiles:
    """Keeps the latest prepared tiles, since a query retrieves the same one in most subsets."""

    def __init__(self, model: CheckedModel, loaders: Loaders, batch_size: int) -> None:
        self._model, self._loaders, self._most = model, loaders, _BATCHES_KEPT * batch_size
        self._prepared: dict[int, Prepared] = {}  # by gallery index, with the latest used last

    def encoded(self, indices: Sequence[int]) -> Encoded:
        kept = self._prepared
        if absent := tuple(index for index in dict.fromkeys(indices) if index not in kept):
            request = Request("aerial", absent, ((CLEAN,) * len(absent),))
            kept.update(zip(absent, self._loaders.each_prepared(request), strict=True))
        for index in indices:
            kept[index] = kept.pop(index)
        for index in list(kept)[: -self._most]:
            del kept[index]
        return self._model.encode("aerial", stacked([kept[index] for index in indices]))
