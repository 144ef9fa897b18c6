"""Loading and encoding the tiles that a model has retrieved, which no plan can know in advance."""

from collections.abc import Sequence

from pytest_cvgl.evaluation.plan import Plan
from pytest_cvgl.model.batches import Prepared, stacked
from pytest_cvgl.model.calls import CheckedModel, Encoded
from pytest_cvgl.pipeline.loaders import Loaders
from pytest_cvgl.subsets import Subset

_BATCHES_KEPT = 4


class RetrievedTiles:
    """Keeps the latest prepared tiles, since a query retrieves the same one in most subsets."""

    def __init__(self, plan: Plan, model: CheckedModel, loaders: Loaders) -> None:
        self._plan, self._model, self._loaders = plan, model, loaders
        self._prepared: dict[tuple[int, Subset], Prepared] = {}  # with the latest used last

    def encoded(self, subset: Subset, indices: Sequence[int]) -> Encoded:
        plan, kept, view = self._plan, self._prepared, self._plan.dataset.tile_view
        keys = [(index, plan.actual_subset(subset, view, index)) for index in indices]
        if absent := [key for key in dict.fromkeys(keys) if key not in kept]:
            request = plan.request(view, [index for index, _ in absent], [subset])
            kept.update(zip(absent, self._loaders.each_prepared(request), strict=True))
        for key in keys:
            kept[key] = kept.pop(key)
        for key in list(kept)[: -_BATCHES_KEPT * plan.batch_size]:
            del kept[key]
        return self._model.encode(view, stacked([kept[key] for key in keys]))
