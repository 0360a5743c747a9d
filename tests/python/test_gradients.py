"""`rankfold.torch`, against finite differences and `torch.cdist`."""

import subprocess
import sys

import pytest
from libraries import need


@pytest.fixture
def torch(backend):
    need("torch-cuda" if backend == "cuda" else "torch")
    import torch

    return torch


@pytest.fixture
def clouds(torch, backend):
    def make(*shape, seed=0, dtype=torch.float64):
        points = torch.rand(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)
        return points.to(backend).requires_grad_()

    return make


def test_gradients_are_the_finite_differences(torch, clouds):
    from rankfold.torch import chamfer, nearest

    x, y = clouds(2, 5, 3), clouds(2, 4, 3, seed=1)
    for function in chamfer, lambda x, y: nearest(x, y)[0], lambda x, y: nearest(x, y, top=2)[0]:
        assert torch.autograd.gradcheck(function, (x, y))
    assert torch.autograd.gradcheck(lambda x: nearest(x)[0], (x,))


def test_chamfer_is_that_of_cdist_and_its_gradient_repeats(torch, clouds):
    from rankfold.torch import chamfer

    x, y = clouds(3, 4000, 3, dtype=torch.float32), clouds(3, 9, 3, seed=1, dtype=torch.float32)
    squares = torch.cdist(x.double(), y.double()) ** 2
    expected, found = squares.amin(2).mean(1) + squares.amin(1).mean(1), chamfer(x, y)
    torch.testing.assert_close(found, expected.float())
    gradients = torch.autograd.grad(found.sum(), (x, y))
    torch.testing.assert_close(gradients, torch.autograd.grad(expected.sum(), (x, y)))
    assert all(map(torch.equal, gradients, torch.autograd.grad(chamfer(x, y).sum(), (x, y))))


def test_padding_and_equal_points_get_a_gradient_of_zero(torch, clouds):
    from rankfold.torch import chamfer, nearest

    x, y = clouds(2, 6, 2), clouds(2, 5, 2, seed=1)
    gap = torch.full_like(x[:, :2], torch.nan)
    padded = [torch.cat([gap, side.detach()], 1).requires_grad_() for side in (x, y)]
    for loss in chamfer, lambda x, y: nearest(x, y)[0].nansum(1):
        expected = torch.autograd.grad(loss(x, y).sum(), (x, y))
        for found, true in zip(torch.autograd.grad(loss(*padded).sum(), padded), expected, strict=True):
            assert torch.equal(found[:, 2:], true) and not found[:, :2].any()
    assert not torch.autograd.grad(nearest(x, x.detach())[0].sum(), x)[0].any()


def test_importing_rankfold_does_not_import_pytorch():
    subprocess.run([sys.executable, "-c", "import rankfold, sys; assert 'torch' not in sys.modules"], check=True)
