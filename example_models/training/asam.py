"""Adaptive sharpness-aware minimization (Kwon et al., 2021), as CVLocationTrans does it."""

from collections.abc import Callable, Iterable

import torch


def take_gradient_uphill(
    parameters: Iterable[torch.nn.Parameter], backward: Callable[[], object], rho: float
) -> None:
    """Replace the gradients by those of the worst weights nearby. The weights end unchanged.

    Unlike in the ASAM paper, biases move too, and no constant is added to a weight's magnitude.
    """
    gradients = {weight: weight.grad for weight in parameters if weight.grad is not None}
    with torch.no_grad():
        originals = {weight: weight.clone() for weight in gradients}
        norm = torch.stack([(w * gradient).norm() for w, gradient in gradients.items()]).norm()
        for weight, gradient in gradients.items():
            weight.add_(rho * weight.square() * gradient / (norm + 1e-12))
            weight.grad = None
    backward()
    with torch.no_grad():
        for weight, original in originals.items():
            weight.copy_(original)
