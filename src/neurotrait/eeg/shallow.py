"""ShallowNet, by a fast route that computes the same function as the plain network.

The temporal and spatial convolutions are multiplied into one, which runs as overlap-save with a
small DFT done by matrix products. Batch norm, squaring and pooling then need only the sums of y
and of y squared over 15-sample blocks, since (a y + c)^2 = a^2 y^2 + 2 a c y + c^2.
"""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_FILTERS = 40
_TAPS = 25
_POOL = 75
_STRIDE = 15
_HOP = 4 * _STRIDE
_FRAME = _HOP + _TAPS - 1
_BINS = _FRAME // 2 + 1
_SHORTEST = _TAPS + _POOL - 1
# Frames convolved at a time on a CPU, so that every intermediate stays in its cache.
_CPU_FRAMES = 200


class ShallowNet(nn.Module):
    """A network that loads and saves the state dict of braindecode's `ShallowFBCSPNet`.

    Input is (batch, n_chans, time). With `n_times` samples the output is (batch, n_outputs)
    logits. Longer input adds a last axis: the network slid along it, 15 samples at a time.
    """

    def __init__(self, n_chans: int, n_outputs: int, n_times: int, drop_prob: float = 0.5) -> None:
        super().__init__()
        if n_times < _SHORTEST:
            raise ValueError(f"n_times must be at least {_SHORTEST}, but is {n_times}.")
        self.n_chans = n_chans
        self.n_pools = (n_times - _SHORTEST) // _STRIDE + 1
        # These layers hold the parameters under braindecode's names; their forward is never run.
        conv_time = nn.Conv2d(1, _FILTERS, (_TAPS, 1))
        conv_spat = nn.Conv2d(_FILTERS, _FILTERS, (1, n_chans), bias=False)
        classifier = nn.Conv2d(_FILTERS, n_outputs, (self.n_pools, 1))
        self.conv_time_spat: Any = nn.ModuleDict({"conv_time": conv_time, "conv_spat": conv_spat})
        self.bnorm: Any = nn.BatchNorm2d(_FILTERS)
        self.drop = nn.Dropout(drop_prob)
        self.final_layer: Any = nn.ModuleDict({"conv_classifier": classifier})
        for layer in (conv_time, conv_spat, classifier):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        classifier = self.final_layer.conv_classifier
        logits = functional.conv1d(self._log_power(x), classifier.weight[..., 0], classifier.bias)
        return logits.squeeze(2)

    def cropped(self, x: Tensor) -> Tensor:
        """Return (batch, n_outputs) logits averaged over every position in the input."""
        power = self._log_power(x)
        n_positions = power.shape[2] - self.n_pools + 1
        # The classifier is linear, so the average can be taken before it.
        band = power.new_ones(power.shape[2], self.n_pools).tril_().triu_(1 - n_positions)
        classifier = self.final_layer.conv_classifier
        averaged = (power @ band).flatten(1) / n_positions
        return functional.linear(averaged, classifier.weight.flatten(1), classifier.bias)

    def _log_power(self, x: Tensor) -> Tensor:
        """Return (batch, filters, pools): everything before the classifier."""
        x = x.squeeze(3) if x.ndim == 4 else x
        shortest = _SHORTEST + _STRIDE * (self.n_pools - 1)
        if x.ndim != 3 or x.shape[1] != self.n_chans or x.shape[2] < shortest:
            raise ValueError(
                f"Expected (batch, {self.n_chans}, {shortest} or more), got {tuple(x.shape)}."
            )
        conv_time = self.conv_time_spat.conv_time
        spatial = self.conv_time_spat.conv_spat.weight[:, :, 0]
        weight = torch.einsum("fgc,gt->fct", spatial, conv_time.weight[:, 0, :, 0])
        # Sums of squares lose digits to an offset, so it is carried beside them, with the bias.
        offset = x.detach().mean(2)
        level = offset @ weight.sum(2).T + spatial.sum(2) @ conv_time.bias
        sums, squares = _block_sums(x, offset[:, :, None], weight)

        norm = self.bnorm
        if norm.training:
            n_out = x.shape[2] - _TAPS + 1
            total, total_square = sums.sum(2), squares.sum(2)
            if n_out % _STRIDE:  # the last samples fill no block, but batch norm sees them
                rest = x[:, :, sums.shape[2] * _STRIDE :] - offset[:, :, None]
                rest = torch.einsum("bcpt,fct->bfp", rest.unfold(2, _TAPS, 1), weight)
                total, total_square = total + rest.sum(2), total_square + rest.square().sum(2)
            mean = (total / n_out + level).mean(0)
            shift = level - mean
            variance = ((total_square + 2 * shift * total) / n_out + shift.square()).mean(0)
            with torch.no_grad():
                count = len(x) * n_out
                norm.running_mean.lerp_(mean, norm.momentum)
                norm.running_var.lerp_(variance * count / (count - 1), norm.momentum)
                norm.num_batches_tracked += 1
        else:
            shift, variance = level - norm.running_mean, norm.running_var

        a = (norm.weight * torch.rsqrt(variance + norm.eps))[:, None]
        c = a * shift[:, :, None] + norm.bias[:, None]
        blocks = torch.addcmul(squares * (a.square() / _STRIDE), sums, a * c * (2 / _STRIDE))
        power = functional.avg_pool1d(blocks, _POOL // _STRIDE, stride=1) + c.square()
        return self.drop(power.clamp(min=1e-6).log())


def _block_sums(x: Tensor, offset: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Convolve `x - offset`; return the sums of y and y squared, (batch, filters, blocks) each."""
    n_chans, n_times = x.shape[1:]
    n_blocks = (n_times - _TAPS + 1) // _STRIDE
    n_frames = math.ceil(n_blocks * _STRIDE / _HOP)
    padding = n_frames * _HOP + _TAPS - 1 - n_times
    forward, inverse = _dft(x.dtype, x.device)

    # Per bin, a real matrix that multiplies the channels by the filters' conjugate spectra.
    real, imaginary = (
        (forward[:, :_TAPS] @ weight.flatten(0, 1).T).view(_BINS, 2, _FILTERS, n_chans).unbind(1)
    )
    mix = torch.cat([torch.cat([real, imaginary], 2), torch.cat([-imaginary, real], 2)], 1)

    step = max(1, _CPU_FRAMES // n_frames) if x.device.type == "cpu" else len(x)
    moments = []
    for part, part_offset in zip(x.split(step), offset.split(step), strict=True):
        frames = functional.pad(part - part_offset, (0, padding)).unfold(2, _FRAME, _HOP)
        frames = frames.transpose(0, 1).reshape(-1, _FRAME)  # (channel, example, frame) by time
        spectra = (forward @ frames.T).view(_BINS, 2 * n_chans, -1)
        y = inverse @ torch.bmm(mix, spectra).view(2 * _BINS, -1)
        pair = _Moments.apply(y.view(_HOP // _STRIDE, _STRIDE, -1))
        # (moment, block, filter, example, frame) to (example, moment, filter, frame, block)
        moments.append(pair.view(2, -1, _FILTERS, len(part), n_frames).permute(3, 0, 2, 4, 1))
    sums, squares = torch.cat(moments).flatten(3)[..., :n_blocks].unbind(1)
    return sums, squares


class _Moments(torch.autograd.Function):
    """Sums of y and y squared over axis 1, with a backward pass that touches y once."""

    @staticmethod
    def forward(ctx: Any, y: Tensor) -> Tensor:
        ctx.save_for_backward(y)
        return torch.stack([y.sum(1), y.square().sum(1)])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        of_sums, of_squares = gradients[0].contiguous()[:, :, None]
        return torch.addcmul(of_sums, ctx.saved_tensors[0], of_squares, value=2)


@cache
@torch.inference_mode(False)
def _dft(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the real DFT of a frame, and its inverse for the samples that do not wrap around."""
    spectra = torch.fft.rfft(torch.eye(_FRAME, dtype=torch.float64))
    forward = torch.view_as_real(spectra).flatten(1).T
    basis = torch.eye(2 * _BINS, dtype=torch.float64).view(-1, _BINS, 2)
    inverse = torch.fft.irfft(torch.view_as_complex(basis), _FRAME)[:, :_HOP].T
    return forward.to(device, dtype).contiguous(), inverse.to(device, dtype).contiguous()
