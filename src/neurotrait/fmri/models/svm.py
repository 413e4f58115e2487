"""Thousands of C-SVMs on one kernel, solved together on the CPU or a GPU.

With b = y * alpha, each labelling y has the dual

    minimise b'Kb / 2 - y'b,  with sum(b) = 0 and b between 0 and y * C * class weight.

ADMM alternates between the equality-constrained quadratic, which is one matrix product for all
labellings, and the box, which is a clamp. Labellings are rows, and each stops by its own test.
"""

import torch
from torch import Tensor
from torch.nn import functional

from neurotrait.errors import InputError
from neurotrait.execution.cards import CROWDED

_TOLERANCE = 0.003
_FEW_FREE = 8
# Matrix products are a tenth faster on rows that start on a cache line.
_ALIGNMENT = 16
# Rows left over by one attempt go on to the next: precision, a factor on rho, most rounds.
_ATTEMPTS = (
    (torch.float32, 1.0, 500),
    (torch.float64, 1 / 16, 2_000),
    (torch.float64, 1 / 256, 5_000),
    (torch.float64, 4.0, 20_000),
)
# Values in one block of labellings: a CPU wants it in cache, a GPU wants few launches.
_BLOCK = {"cpu": 2**19, "cuda": 2**25}
_FEWEST_ROWS = 512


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

    # A labelling with one class predicts that class.
    decisions = (2 * labels[:, :1].float() - 1).repeat(1, len(test_kernel))
    bits = labels.view(torch.uint8)
    todo = (bits.amax(1) > bits.amin(1)).nonzero()[:, 0]
    size = max(_FEWEST_ROWS, _BLOCK[kernel.device.type] // n_train)
    for dtype, factor, rounds in _ATTEMPTS:
        if not len(todo):
            break
        solver = _Solver(centred.to(dtype), test_kernel.to(dtype), C, spread, factor)
        left, blocks = [], list(todo.tensor_split(-(-len(todo) // size)))
        while blocks:
            rows = blocks.pop()
            try:
                values, solved = solver.solve(labels.index_select(0, rows), rounds)
            except torch.OutOfMemoryError:
                if len(rows) == 1 or CROWDED.get():
                    raise
                blocks += rows.tensor_split(2)
            else:
                decisions.index_copy_(0, rows, values.float())
                left.append(rows[~solved])
        todo = torch.cat(left)
    if len(todo):
        raise InputError(f"The SVM does not converge with C = {C:g}. Use a smaller --C.")
    return decisions


class _Solver:
    def __init__(
        self, kernel: Tensor, test_kernel: Tensor, C: float, spread: float, factor: float
    ) -> None:
        self.kernel, self.test_kernel, self.C, n = kernel, test_kernel, C, len(kernel)
        # Slack runs from a box that binds everywhere (well under 1) to one that never does. The
        # settings that follow it took the fewest rounds on real and simulated connectomes.
        slack, scale = max(C * spread, 1e-12), 1.2 * (1 / C + spread / 10)
        self.rho = factor * scale * (1.0 if slack < 0.6 else 0.8)
        self.relaxation = 1.75 if slack < 2.5 else 1.4
        self.start = min(1, 1 / slack)
        self.first_test = 3 if slack > 2.5 else 5
        # A box that rarely binds hides errors in the kernel's weak directions, so ask for more.
        self.limit = _TOLERANCE * min(1, max(4 / slack, 1 / 3)) / scale / max(factor, 1)

        shifted = kernel / self.rho
        shifted.diagonal().add_(1)
        root, failed = torch.linalg.cholesky_ex(shifted)
        self.usable, self.padding = not failed, -n % _ALIGNMENT
        # The inverse of I + K / rho, projected on sum(b) = 0.
        step = torch.cholesky_inverse(root).sub_(1 / n) if self.usable else shifted
        self.step = functional.pad(step.T, (0, self.padding) * 2)

    def solve(self, labels: Tensor, rounds: int) -> tuple[Tensor, Tensor]:
        """Return the test people's decision values, and which rows converged."""
        n_rows, n = labels.shape
        low, high, target, state, boxed, pull, x = self.step.new_empty(
            (7, n_rows, n + self.padding)
        )
        high[:, :n], high[:, n:] = labels.view(torch.uint8), 0
        positives = high.sum(1, keepdim=True)
        torch.sub(high, 1, out=low)[:, n:] = 0
        torch.add(high, low, out=target).div_(self.rho)
        high.mul_(self.C * n / 2 / positives)
        low.mul_(self.C * n / 2 / (n - positives))
        torch.add(low, high, out=state).mul_(self.start)

        decisions = state.new_zeros((n_rows, len(self.test_kernel)))
        solved = labels.new_zeros(n_rows)
        rows, next_test = torch.arange(n_rows, device=labels.device), self.first_test
        for round_ in range(1, 1 + rounds * self.usable):
            torch.clamp(state, low, high, out=boxed)
            torch.lerp(state, boxed, 2.0, out=pull).add_(target)
            if round_ < next_test:
                state.add_(boxed.addmm_(pull, self.step, alpha=-1), alpha=-self.relaxation)
                continue
            next_test += 1 + round_ // 12  # slow rows gain little from a test in every round
            torch.mm(pull, self.step, out=x)
            bias = pull.sum(1).mul_(self.rho / n)
            n_free = torch.eq(state, boxed, out=pull).sum(1).sub_(self.padding)
            gap = boxed.sub_(x)
            state.add_(gap, alpha=-self.relaxation)
            # The free vectors must absorb what is still infeasible, so this estimates how far the
            # margin has yet to move. The largest gap alone stops too early when few are free.
            done = gap.abs_().sum(1) < (n_free + 1) * self.limit
            leave = (done & ~solved[rows]).nonzero()[:, 0]
            if not len(leave):
                continue
            own, coefficients, bias = rows[leave], x.index_select(0, leave)[:, :n], bias[leave]
            if len(loose := (n_free[leave] < _FEW_FREE).nonzero()[:, 0]):
                bias[loose] = _exact_bias(coefficients[loose] @ self.kernel, labels[own[loose]])
            decisions[own] = torch.addmm(bias[:, None], coefficients, self.test_kernel.T)
            solved[own] = True
            stay = (~solved[rows]).nonzero()[:, 0]
            if not len(stay):
                break
            if len(stay) < 0.9 * len(rows):  # dropping a few rows costs more than carrying them
                rows, state, low, high, target = (
                    tensor.index_select(0, stay) for tensor in (rows, state, low, high, target)
                )
                boxed, pull, x = (tensor[: len(stay)] for tensor in (boxed, pull, x))
        return decisions, solved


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
