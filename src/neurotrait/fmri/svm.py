"""Thousands of C-SVMs on one kernel, solved together on the CPU or a GPU.

With b = y * alpha, each labelling y has the dual

    minimise b'Kb / 2 - y'b,  with sum(b) = 0 and b between 0 and y * C * class weight.

ADMM alternates between the equality-constrained quadratic, which is one matrix product for all
labellings, and the box, which is a clamp. Labellings are rows, and each stops by its own test.
"""

import torch
from torch import Tensor

from neurotrait.core.errors import InputError

_TOLERANCE = 0.003
_RELAXATION = 1.7
_FIRST_TEST = 3
_FEW_FREE = 8
# Rows left over by one attempt go on to the next: precision, a factor on rho, most rounds.
_ATTEMPTS = (
    (torch.float32, 1.0, 500),
    (torch.float64, 1 / 16, 2_000),
    (torch.float64, 1 / 256, 5_000),
    (torch.float64, 4.0, 20_000),
)
# Values in one block of labellings: a CPU wants it in cache, a GPU wants few launches.
_BLOCK = {"cpu": 2**17, "cuda": 2**25}


def decision_values(kernel: Tensor, test_kernel: Tensor, labels: Tensor, C: float) -> Tensor:
    """Fit one SVM with balanced class weights per labelling, and score the test people.

    kernel: (train, train); test_kernel: (test, train); labels: (labellings, train), boolean.
    Returns (labellings, test), positive for the class True. Adding a constant to both kernels
    changes nothing, so pass `exp(.) - 1` for an RBF kernel: it keeps more digits.
    """
    n_train = len(kernel)
    # Centring leaves the solution as it is, as sum(b) = 0, and conditions the matrix.
    means = kernel.mean(0)
    centred = kernel - means - (means - means.mean())[:, None]
    test_kernel = test_kernel - means
    test_kernel -= test_kernel.mean(1, keepdim=True)
    spread = float(centred.diagonal().mean())

    positives = labels.sum(1)
    # A labelling with one class predicts that class.
    decisions = (2 * labels[:, :1].float() - 1).repeat(1, len(test_kernel))
    todo = ((positives > 0) & (positives < n_train)).nonzero()[:, 0]
    for dtype, factor, rounds in _ATTEMPTS:
        if not len(todo):
            break
        # Fastest on real connectomes, from a box that binds everywhere to one that never does.
        rho = 1.2 * (1 / C + spread / 10)
        slack = max(C * spread, 1e-12)
        # A box that rarely binds hides errors in the kernel's weak directions, so ask for more.
        limit = _TOLERANCE * min(1, max(4 / slack, 1 / 3)) / rho / max(factor, 1)
        solver = _Solver(centred.to(dtype), factor * rho, C, min(1, 1 / slack), limit)
        left = []
        for rows in todo.split(max(256, _BLOCK[kernel.device.type] // n_train)):
            coefficients, bias, solved = solver.solve(labels[rows], rounds)
            decisions[rows] = torch.addmm(bias, coefficients, test_kernel.T.to(dtype)).float()
            left.append(rows[~solved])
        todo = torch.cat(left)
    if len(todo):
        raise InputError(f"The SVM does not converge with C = {C:g}. Use a smaller --C.")
    return decisions


class _Solver:
    def __init__(self, kernel: Tensor, rho: float, C: float, start: float, limit: float) -> None:
        self.kernel, self.rho, self.C, self.start, self.limit = kernel, rho, C, start, limit
        shifted = kernel / rho
        shifted.diagonal().add_(1)
        factor, failed = torch.linalg.cholesky_ex(shifted)
        self.usable = not failed
        # The inverse of I + K / rho, projected on sum(b) = 0.
        self.step = torch.cholesky_inverse(factor).sub_(1 / len(kernel)) if self.usable else shifted

    def solve(self, labels: Tensor, rounds: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the coefficients b, the bias, and which rows converged."""
        n_rows, n = labels.shape
        positive = labels.to(self.step.dtype)
        positives = positive.sum(1, keepdim=True)
        high = positive * (self.C * n / 2 / positives)
        low = (positive - 1).mul_(self.C * n / 2 / (n - positives))
        target = positive.mul_(2 / self.rho).sub_(1 / self.rho)
        state = (low + high).mul_(self.start)

        coefficients = torch.zeros_like(state)
        bias, free = state.new_zeros(n_rows), state.new_full((n_rows,), torch.inf)
        rows = torch.arange(n_rows, device=labels.device)
        buffers = state.new_empty((3, n_rows, n))
        boxed, pull, x = buffers
        for round_ in range(1, 1 + rounds * self.usable):
            torch.clamp(state, low, high, out=boxed)
            torch.sub(target, state, out=pull).add_(boxed, alpha=2)
            torch.mm(pull, self.step, out=x)
            if round_ < _FIRST_TEST:
                state.add_(boxed.sub_(x), alpha=-_RELAXATION)
                continue
            offset = pull.mean(1)
            n_free = torch.eq(state, boxed, out=pull).sum(1)
            gap = boxed.sub_(x)
            state.add_(gap, alpha=-_RELAXATION)
            # The free vectors must absorb what is still infeasible, so this estimates how far the
            # margin has yet to move. The largest gap alone stops too early when few are free.
            done = gap.abs_().sum(1) < (n_free + 1) * self.limit
            if not done.any():
                continue
            leave, stay = done.nonzero()[:, 0], (~done).nonzero()[:, 0]
            solved = rows[leave]
            coefficients.index_copy_(0, solved, x.index_select(0, leave))
            bias[solved], free[solved] = offset[leave] * self.rho, n_free[leave]
            if not len(stay):
                break
            rows, state, low, high, target = (
                tensor.index_select(0, stay) for tensor in (rows, state, low, high, target)
            )
            boxed, pull, x = buffers[:, : len(stay)]

        loose = (free < _FEW_FREE).nonzero()[:, 0]
        if len(loose):
            bias[loose] = _exact_bias(coefficients[loose] @ self.kernel, labels[loose])
        return coefficients, bias[:, None], free.isfinite()


def _exact_bias(fitted: Tensor, labels: Tensor) -> Tensor:
    """Return the bias that minimises the weighted hinge loss, as LibSVM's rule does.

    It is a weighted median of y - fitted: a free vector's value, or with no free vector the
    midpoint of the interval that the others allow.
    """
    residuals, order = (2 * labels.to(fitted.dtype) - 1 - fitted).sort(1)
    positives = labels.sum(1, keepdim=True)
    negatives = labels.shape[1] - positives
    # Whole-number weights make the tie that defines the interval exact.
    weight = torch.where(labels.gather(1, order), negatives, positives).cumsum(1)
    half = positives * negatives
    ends = torch.cat([torch.searchsorted(weight, half, right=side) for side in (False, True)], 1)
    return residuals.gather(1, ends).mean(1)
