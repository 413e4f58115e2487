"""Thousands of C-SVMs on one kernel, solved together on the CPU or a GPU.

With y = ±1 and b = y * alpha, each labelling y has the dual

    minimise b'Kb / 2 - y'b,  with sum(b) = 0 and b between 0 and y * C * class weight.

ADMM keeps two copies of b and draws them together: x, which sums to 0, and z, which is in the
box. With the state s, which is z plus the scaled dual variable, one round is

    z    = clamp(s, low, high)
    pull = 2z - s + y / rho
    x    = inverse(I + K / rho) pull - mean(pull)
    s    = s - relaxation * (z - x)

K is centred, so that taking away the mean is all that sum(x) = 0 needs. That constraint's
multiplier, rho * mean(pull), is the SVM's bias. Only the box and y depend on the labelling, so
with labellings as rows, a round is one matrix product for them all. Each stops when it converges.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from neurotrait.errors import InputError
from neurotrait.execution.cards import CROWDED

_TOLERANCE = 0.003
"""How far a converged labelling's margin, which is 1, may have yet to move."""
_FEW_FREE = 8
"""With fewer free support vectors than this, the bias is computed exactly."""
_ALIGNMENT = 16
"""Matrix products are a tenth faster on rows that start on a cache line."""
_ATTEMPTS = (
    (torch.float32, 1.0, 500),
    (torch.float64, 1 / 16, 2_000),
    (torch.float64, 1 / 256, 5_000),
    (torch.float64, 4.0, 20_000),
)
"""Precision, a factor on rho, and most rounds. What one attempt leaves goes on to the next."""
_BLOCK = {"cpu": 2**19, "cuda": 2**25}
"""Values in one block of labellings: a CPU wants it in cache, and a GPU wants few launches."""
_FEWEST_ROWS = 512
_WORTH_SHRINKING = 0.9
"""While this share of a block is unsolved, dropping the rest costs more than carrying it."""


def decision_values(kernel: Tensor, test_kernel: Tensor, labels: Tensor, C: float) -> Tensor:
    """Fit one SVM with balanced class weights per labelling, and score the test people.

    Adding a constant to both kernels changes nothing, so pass `exp(.) - 1` for an RBF kernel:
    it keeps more digits.

    kernel: (train, train). test_kernel: (test, train). labels: (labellings, train), boolean.
    Returns (labellings, test), positive for the class True.
    """
    kernel, test_kernel = _centre(kernel, test_kernel)
    variance = float(kernel.diagonal().mean())
    block_size = max(_FEWEST_ROWS, _BLOCK[kernel.device.type] // len(kernel))

    # A labelling with one class predicts that class. The others' values are overwritten.
    decisions = (2 * labels[:, :1].float() - 1).repeat(1, len(test_kernel))
    bits = labels.view(torch.uint8)
    unsolved = _indices(bits.amax(1) > bits.amin(1))
    for dtype, rho_factor, most_rounds in _ATTEMPTS:
        if not len(unsolved):
            break
        solver = _Solver(kernel.to(dtype), test_kernel.to(dtype), C, variance, rho_factor)
        blocks = list(unsolved.tensor_split(math.ceil(len(unsolved) / block_size)))
        unsolved = _solve_blocks(solver, labels, blocks, most_rounds, out=decisions)
    if len(unsolved):
        raise InputError(f"The SVM does not converge with C = {C:g}. Use a smaller --C.")
    return decisions


def _centre(kernel: Tensor, test_kernel: Tensor) -> tuple[Tensor, Tensor]:
    """Move the origin of the kernel's space to the training people's mean.

    This leaves the solution as it is, as sum(b) = 0, and conditions the matrix.
    """
    means = kernel.mean(0)
    kernel = kernel - means - (means - means.mean())[:, None]
    test_kernel = test_kernel - means
    test_kernel -= test_kernel.mean(1, keepdim=True)
    return kernel, test_kernel


def _solve_blocks(
    solver: "_Solver", labels: Tensor, blocks: list[Tensor], most_rounds: int, out: Tensor
) -> Tensor:
    """Write the decision values of each block of rows to `out`, and return the unsolved rows.

    A block that does not fit in memory is halved.
    """
    unsolved = []
    while blocks:
        rows = blocks.pop()
        try:
            decisions, solved = solver.solve(labels.index_select(0, rows), most_rounds)
        except torch.OutOfMemoryError:
            if len(rows) == 1 or CROWDED.get():
                raise
            blocks += rows.tensor_split(2)
        else:
            out.index_copy_(0, rows, decisions.float())
            unsolved.append(rows[~solved])
    return torch.cat(unsolved)


@dataclass
class _Active:
    """The labellings that are still being solved.

    `rows` has their rows in the block. All else is (labellings, train + padding), and is changed
    in place, so that a round allocates nothing of that size. The padding's box is 0 to 0.
    """

    rows: Tensor
    low: Tensor
    high: Tensor
    y_over_rho: Tensor
    state: Tensor
    # Room to work in: these carry nothing from one round to the next.
    z: Tensor
    pull: Tensor
    x: Tensor

    def keep(self, positions: Tensor) -> None:
        """Drop all labellings but those at `positions`."""
        self.rows = self.rows.index_select(0, positions)
        self.state = self.state.index_select(0, positions)
        self.low = self.low.index_select(0, positions)
        self.high = self.high.index_select(0, positions)
        self.y_over_rho = self.y_over_rho.index_select(0, positions)
        self.z = self.z[: len(positions)]
        self.pull = self.pull[: len(positions)]
        self.x = self.x[: len(positions)]


class _Solver:
    """ADMM for one centred kernel, C and precision. `variance` is the mean of its diagonal."""

    def __init__(
        self, kernel: Tensor, test_kernel: Tensor, C: float, variance: float, rho_factor: float
    ) -> None:
        self.kernel = kernel
        self.test_kernel = test_kernel
        self.C = C
        self.n_train = len(kernel)
        self.padding = -self.n_train % _ALIGNMENT

        # Slack runs from a box that binds everywhere (well under 1) to one that never does. The
        # settings that follow it took the fewest rounds on real and simulated connectomes.
        slack = max(C * variance, 1e-12)
        scale = 1.2 * (1 / C + variance / 10)
        self.rho = rho_factor * scale * (1.0 if slack < 0.6 else 0.8)
        self.relaxation = 1.75 if slack < 2.5 else 1.4
        self.starting_share = min(1, 1 / slack)
        self.first_test = 3 if slack > 2.5 else 5
        # A box that rarely binds hides errors in the kernel's weak directions, so ask for more.
        tolerance = _TOLERANCE * min(1, max(4 / slack, 1 / 3))
        self.most_gap = tolerance / scale / max(rho_factor, 1)

        self.pull_to_x = _pull_to_x(kernel, self.rho, self.padding)

    def solve(self, labels: Tensor, most_rounds: int) -> tuple[Tensor, Tensor]:
        """Return decision values (labellings, test), and whether each labelling converged."""
        decisions = self.kernel.new_zeros((len(labels), len(self.test_kernel)))
        solved = labels.new_zeros(len(labels))
        if self.pull_to_x is None:
            return decisions, solved

        active = self._start(labels)
        next_test = self.first_test
        for round_ in range(1, most_rounds + 1):
            torch.clamp(active.state, active.low, active.high, out=active.z)
            # s + 2 (z - s) + y / rho
            torch.lerp(active.state, active.z, 2.0, out=active.pull).add_(active.y_over_rho)
            if round_ < next_test:
                # Without a test, x itself is not needed, and one product gives z - x.
                gap = active.z.addmm_(active.pull, self.pull_to_x, alpha=-1)
                active.state.add_(gap, alpha=-self.relaxation)
                continue
            next_test += 1 + round_ // 12  # slow rows gain little from a test in every round

            torch.mm(active.pull, self.pull_to_x, out=active.x)
            bias = active.pull.sum(1).mul_(self.rho / self.n_train)
            # The clamp leaves the free support vectors as they are, and the padding too.
            n_free = torch.eq(active.state, active.z, out=active.pull).sum(1).sub_(self.padding)
            gap = active.z.sub_(active.x)
            active.state.add_(gap, alpha=-self.relaxation)
            # The free vectors must absorb what is still infeasible, so this estimates how far the
            # margin has yet to move. The largest gap alone stops too early when few are free.
            converged = gap.abs_().sum(1) < (n_free + 1) * self.most_gap
            finished = _indices(converged & ~solved[active.rows])
            if not len(finished):
                continue

            rows = active.rows[finished]
            coefficients = active.x.index_select(0, finished)[:, : self.n_train]
            bias = bias[finished]
            few_free = _indices(n_free[finished] < _FEW_FREE)
            if len(few_free):
                fitted = coefficients[few_free] @ self.kernel
                bias[few_free] = _exact_bias(fitted, labels[rows[few_free]])
            # (finished, 1) + (finished, train) @ (train, test)
            decisions[rows] = torch.addmm(bias[:, None], coefficients, self.test_kernel.T)
            solved[rows] = True

            unfinished = _indices(~solved[active.rows])
            if not len(unfinished):
                break
            if len(unfinished) < _WORTH_SHRINKING * len(active.rows):
                active.keep(unfinished)
        return decisions, solved

    def _start(self, labels: Tensor) -> _Active:
        """Set up each labelling's box, and start each coefficient at a share of its bound."""
        n = self.n_train
        room = self.kernel.new_empty((7, len(labels), n + self.padding))
        low, high, y_over_rho, state, z, pull, x = room

        # First the box runs from 0 to y: `high` is 1 for a positive, and `low` -1 for a negative.
        high[:, :n] = labels.view(torch.uint8)
        high[:, n:] = 0
        n_positive = high.sum(1, keepdim=True)
        torch.sub(high, 1, out=low)
        low[:, n:] = 0
        torch.add(high, low, out=y_over_rho).div_(self.rho)

        # A class's balanced weight is n / 2 over its size.
        high.mul_(self.C * n / 2 / n_positive)
        low.mul_(self.C * n / 2 / (n - n_positive))
        torch.add(low, high, out=state).mul_(self.starting_share)
        rows = torch.arange(len(labels), device=labels.device)
        return _Active(rows, low, high, y_over_rho, state, z, pull, x)


def _pull_to_x(kernel: Tensor, rho: float, padding: int) -> Tensor | None:
    """Return the inverse of I + K / rho, projected on sum(x) = 0 and padded with zeros.

    Returns None if the matrix is not positive definite in this precision.
    """
    shifted = kernel / rho
    shifted.diagonal().add_(1)
    root, failed = torch.linalg.cholesky_ex(shifted)
    if failed:
        return None
    projected = torch.cholesky_inverse(root).sub_(1 / len(kernel))
    # The inverse is symmetric and stored by columns, so its transpose is the same by rows.
    return functional.pad(projected.T, (0, padding, 0, padding))


def _exact_bias(fitted: Tensor, labels: Tensor) -> Tensor:
    """Return the bias that minimises the weighted hinge loss, as LibSVM's rule does.

    It is a weighted median of y - fitted: a free vector's value, or with no free vector the
    midpoint of the interval that the others allow.

    fitted, labels: (labellings, train). Returns (labellings,).
    """
    residuals, order = (2 * labels.to(fitted.dtype) - 1 - fitted).sort(1)
    n_positive = labels.sum(1, keepdim=True)
    n_negative = labels.shape[1] - n_positive
    # Whole-number weights make the tie that defines the interval exact.
    cumulative_weight = torch.where(labels.gather(1, order), n_negative, n_positive).cumsum(1)
    half_weight = n_positive * n_negative
    lower_end = torch.searchsorted(cumulative_weight, half_weight, right=False)
    upper_end = torch.searchsorted(cumulative_weight, half_weight, right=True)
    return residuals.gather(1, torch.cat([lower_end, upper_end], 1)).mean(1)


def _indices(mask: Tensor) -> Tensor:
    """Return the positions at which a vector is true."""
    return mask.nonzero()[:, 0]
