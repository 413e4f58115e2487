"""ShallowNet, by a fast route that computes the same function as the plain network.

The temporal and spatial convolutions are multiplied into one, which runs as overlap-save with a
small DFT done by matrix products. Batch norm, squaring and pooling then need only the sums of y
and of y squared over 15-sample blocks, since (a y + c)^2 = a^2 y^2 + 2 a c y + c^2.
"""

import math
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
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
        classifier, power = self.final_layer.conv_classifier, _log_power([self], x[None])[0]
        return functional.conv1d(power, classifier.weight[..., 0], classifier.bias).squeeze(2)

    def cropped(self, x: Tensor) -> Tensor:
        """Return (batch, n_outputs) logits averaged over every position in the input."""
        return cropped_together([self], x[None])[0]


def cropped_together(nets: Sequence[ShallowNet], x: Tensor) -> Tensor:
    """Run networks of one shape, each on its own batch of `x`, in the kernel launches of one."""
    power, n_pools = _log_power(nets, x), nets[0].n_pools
    n_positions = power.shape[3] - n_pools + 1
    with torch.autocast(x.device.type, enabled=False):
        # The classifier is linear, so the average can be taken before it.
        band = power.new_ones(power.shape[3], n_pools).tril_().triu_(1 - n_positions)
        weight, bias = _stacked(nets, "final_layer.conv_classifier", "weight", "bias")
        averaged = (power @ band).flatten(2) / n_positions
        return torch.baddbmm(bias[:, None], averaged, weight.flatten(2).mT)


def _stacked(nets: Sequence[ShallowNet], layer: str, *names: str) -> list[Tensor]:
    return [torch.stack([attrgetter(f"{layer}.{name}")(net) for net in nets]) for name in names]


def _log_power(nets: Sequence[ShallowNet], x: Tensor) -> Tensor:
    """Return (networks, batch, filters, pools): everything before the classifier."""
    x, first, kind = x.squeeze(4) if x.ndim == 5 else x, nets[0], x.device.type
    shortest = _SHORTEST + _STRIDE * (first.n_pools - 1)
    if x.ndim != 4 or x.shape[2] != first.n_chans or x.shape[3] < shortest:
        raise ValueError(
            f"Expected (batch, {first.n_chans}, {shortest} or more), got {tuple(x.shape[1:])}."
        )
    # Under autocast only the convolution is coarse: it is nearly all of the work.
    coarse = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else x.dtype
    with torch.autocast(kind, enabled=False):
        temporal, bias = _stacked(nets, "conv_time_spat.conv_time", "weight", "bias")
        spatial = _stacked(nets, "conv_time_spat.conv_spat", "weight")[0][:, :, :, 0]
        weight = torch.einsum("nfgc,ngt->nfct", spatial, temporal[:, :, 0, :, 0])
        # Sums of squares lose digits to an offset, so it is carried beside them, with the bias.
        offset = x.detach().mean(3, keepdim=True)
        level = offset[..., 0] @ weight.sum(3).mT + bias[:, None] @ spatial.sum(3).mT
        sums, squares = _block_sums(x, offset, weight, coarse)

        if first.bnorm.training:
            n_out = x.shape[3] - _TAPS + 1
            total, total_square = sums.sum(3), squares.sum(3)
            if n_out % _STRIDE:  # the last samples fill no block, but batch norm sees them
                rest = x[..., sums.shape[3] * _STRIDE :] - offset
                rest = torch.einsum("nbcpt,nfct->nbfp", rest.unfold(3, _TAPS, 1), weight)
                total, total_square = total + rest.sum(3), total_square + rest.square().sum(3)
            mean = (total / n_out + level).mean(1)
            shift = level - mean[:, None]
            variance = ((total_square + 2 * shift * total) / n_out + shift.square()).mean(1)
            count = x.shape[1] * n_out
            _track(nets, mean.detach(), variance.detach() * count / (count - 1))
        else:
            mean, variance = _stacked(nets, "bnorm", "running_mean", "running_var")
            shift = level - mean[:, None]

        gain, bias = _stacked(nets, "bnorm", "weight", "bias")
        a = (gain * torch.rsqrt(variance + first.bnorm.eps))[:, None, :, None]
        c = a * shift[..., None] + bias[:, None, :, None]
        blocks = torch.addcmul(squares * (a.square() / _STRIDE), sums, a * c * (2 / _STRIDE))
        pooled = functional.avg_pool1d(blocks.flatten(0, 1), _POOL // _STRIDE, stride=1)
        return first.drop((pooled.unflatten(0, x.shape[:2]) + c.square()).clamp(min=1e-6).log())


def _track(nets: Sequence[ShallowNet], means: Tensor, variances: Tensor) -> None:
    for net, mean, variance in zip(nets, means, variances, strict=True):
        net.bnorm.running_mean.lerp_(mean, net.bnorm.momentum)
        net.bnorm.running_var.lerp_(variance, net.bnorm.momentum)
        net.bnorm.num_batches_tracked += 1


def _block_sums(
    x: Tensor, offset: Tensor, weight: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Convolve `x - offset` in `dtype`; return the sums of y and of y squared in each block."""
    n_nets, batch, n_chans, n_times = x.shape
    n_blocks = (n_times - _TAPS + 1) // _STRIDE
    n_frames = math.ceil(n_blocks * _STRIDE / _HOP)
    padding = n_frames * _HOP + _TAPS - 1 - n_times

    # Per bin, a real matrix that multiplies the channels by the filters' conjugate spectra.
    filters = _dft(x.dtype, x.device)[0][:, :_TAPS] @ weight.flatten(1, 2).mT
    real, imaginary = filters.reshape(n_nets * _BINS, 2, _FILTERS, n_chans).to(dtype).unbind(1)
    mix = torch.cat([torch.cat([real, imaginary], 2), torch.cat([-imaginary, real], 2)], 1)
    forward, inverse = (own.expand(n_nets, -1, -1) for own in _dft(dtype, x.device))

    step = max(1, _CPU_FRAMES // n_frames) if x.device.type == "cpu" else batch
    moments = []
    for part, part_offset in zip(x.split(step, 1), offset.split(step, 1), strict=True):
        centred = (part - part_offset).to(dtype)
        frames = functional.pad(centred, (0, padding)).unfold(3, _FRAME, _HOP)
        frames = frames.transpose(1, 2).reshape(n_nets, -1, _FRAME)  # (channel, example, frame)
        spectra = torch.bmm(forward, frames.mT).view(n_nets * _BINS, 2 * n_chans, -1)
        y = torch.bmm(inverse, torch.bmm(mix, spectra).view(n_nets, 2 * _BINS, -1))
        pair = _Moments.apply(y.view(n_nets * _HOP // _STRIDE, _STRIDE, -1), x.dtype)
        # The axes are moment, network, block, filter, example and frame.
        pair = pair.view(2, n_nets, -1, _FILTERS, part.shape[1], n_frames)
        moments.append(pair.permute(1, 4, 0, 3, 5, 2))
    sums, squares = torch.cat(moments, 1).flatten(4)[..., :n_blocks].unbind(2)
    return sums, squares


class _Moments(torch.autograd.Function):
    """Sums of y and y squared over axis 1, with a backward pass that touches y once."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.save_for_backward(y)
        return torch.stack([y.sum(1, dtype=dtype), y.square().sum(1, dtype=dtype)])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        (y,) = ctx.saved_tensors
        of_sums, of_squares = gradients[0].contiguous().to(y.dtype)[:, :, None]
        return torch.addcmul(of_sums, y, of_squares, value=2), None


@cache
@torch.inference_mode(False)
def _dft(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the real DFT of a frame, and its inverse for the samples that do not wrap around."""
    spectra = torch.fft.rfft(torch.eye(_FRAME, dtype=torch.float64))
    forward = torch.view_as_real(spectra).flatten(1).T
    basis = torch.eye(2 * _BINS, dtype=torch.float64).view(-1, _BINS, 2)
    inverse = torch.fft.irfft(torch.view_as_complex(basis), _FRAME)[:, :_HOP].T
    return forward.to(device, dtype).contiguous(), inverse.to(device, dtype).contiguous()
