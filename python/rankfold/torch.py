"""`nearest` on batches of clouds, with gradients that are the same bytes on every run.

Clouds are (clouds, points, 3) or (clouds, points, 2). Rows of NaN pad a short one, and get a gradient of 0.
"""

from collections.abc import Sequence
from typing import Any

import torch

from ._call import run
from ._nearest import FIGURES

_LOSS = FIGURES.index("chamfer_mean_squares")


def _match(queries: torch.Tensor, reference: torch.Tensor, **options: Any) -> dict[str, torch.Tensor]:
    return run(
        "batch", {"common": {}, "queries": queries, "reference": reference}, batch=True, indices=True, **options
    )[0]


def _add_rows(rows: torch.Tensor, places: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    sums = rows.new_zeros(like.numel() // like.shape[-1], like.shape[-1])
    # On each kind of device, only one of the two adds in a fixed order.
    added = sums.index_put_((places,), rows, accumulate=True) if rows.is_cuda else sums.index_add_(0, places, rows)
    return added.view(like.shape)


def _gradients(
    queries: torch.Tensor, reference: torch.Tensor, indices: torch.Tensor, weights: torch.Tensor, box: Any = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Of the matches' half squared distances, times their weights. `indices` are (clouds, queries, top)."""
    starts = torch.arange(len(reference), device=indices.device)[:, None, None] * reference.shape[1]
    places = starts + indices.clamp(min=0)
    offsets = queries[:, :, None].to(weights.dtype) - reference.flatten(0, 1)[places].to(weights.dtype)
    if box is not None:
        sides = offsets.new_tensor(box).flatten()[: offsets.shape[-1]]
        offsets = offsets - torch.where(sides > 0, sides * (offsets / sides).round(), 0)
    pulls = torch.where(indices[..., None] >= 0, offsets * weights[..., None], 0)
    return pulls.sum(2), -_add_rows(pulls.flatten(0, 2), places.flatten(), reference)


class _Nearest(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, queries: torch.Tensor, reference: torch.Tensor, options: dict[str, Any]) -> Any:
        found = _match(queries, reference, out=True, **options)
        distances, indices = found["out"], found["indices"]
        context.save_for_backward(queries, reference, distances, indices)
        context.box = options["box"]
        context.mark_non_differentiable(indices)
        return distances, indices

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor, _: torch.Tensor) -> Any:
        queries, reference, distances, indices = context.saved_tensors
        weights = torch.where(distances > 0, upstream / distances, 0)
        lists = (*queries.shape[:2], -1)
        return *_gradients(queries, reference, indices.reshape(lists), weights.reshape(lists), context.box), None


class _Chamfer(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        found = _match(x, y, symmetric=True, reverse_indices=True, each=True)
        context.save_for_backward(x, y, found["indices"], found["reverse_indices"])
        is_narrow = all(side.dtype in (torch.float32, torch.float16, torch.bfloat16) for side in (x, y))
        return found["each"].select(1, _LOSS).to(torch.float32 if is_narrow else torch.float64, copy=True)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor) -> Any:
        x, y, there, back = context.saved_tensors

        def one_way(queries: torch.Tensor, reference: torch.Tensor, indices: torch.Tensor) -> Any:
            weights = 2 * upstream / (indices >= 0).sum(1).clamp(min=1)
            return _gradients(queries, reference, indices[..., None], weights[:, None, None])

        (x_as_queries, y_as_reference), (y_as_queries, x_as_reference) = one_way(x, y, there), one_way(y, x, back)
        return x_as_queries + x_as_reference, y_as_queries + y_as_reference


def nearest(
    queries: torch.Tensor,
    reference: torch.Tensor | None = None,
    *,
    top: int | None = None,
    max_distance: float | None = None,
    box: Sequence[float] | float | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The distances and the indices. With no reference, each cloud meets itself. At distance 0 the gradient is 0."""
    options = {"top": top, "max_distance": max_distance, "box": box, "exclude_self": reference is None}
    return _Nearest.apply(queries, queries if reference is None else reference, options)


def chamfer(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """For each pair of clouds, the mean squared distance from x to y, plus that from y to x."""
    return _Chamfer.apply(x, y)
