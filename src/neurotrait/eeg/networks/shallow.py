"""ShallowNet, by a fast route that computes the same function as the plain network.

The plain network convolves its input in time and then across channels, which gives 40 signals y.
Batch norm turns each into a y + c. The result is squared and averaged in pools of 75 samples, one
every 15 samples, and a linear classifier reads the pools' logarithms.

Here the two convolutions are multiplied into one, which runs as overlap-save with a small DFT done
by matrix products. Batch norm, squaring and pooling then need only the sums of y and of y squared
over 15-sample blocks, since (a y + c)^2 = a^2 y^2 + 2 a c y + c^2.

The private functions run several networks at once, so their tensors' first axis is the network.
"""

import math
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

_FILTERS = 40
_TAPS = 25
"""The length of the convolution in time."""
_POOL = 75
_STRIDE = 15
"""The samples from one pool to the next, which are a block."""
_SHORTEST = _TAPS + _POOL - 1
"""The input samples that one pool depends on."""
_LEAST_POWER = 1e-6

# Overlap-save cuts the input into frames, each of which gives `_HOP` samples of y.
_BLOCKS_PER_FRAME = 4
_HOP = _BLOCKS_PER_FRAME * _STRIDE
_FRAME = _HOP + _TAPS - 1
_BINS = _FRAME // 2 + 1
_CPU_FRAMES = 200
"""Frames convolved at a time on a CPU, so that every intermediate stays in its cache."""


class ShallowNet(nn.Module):
    """A shallow convolutional network that classifies EEG by the power of learned filters.

    It computes the same function as braindecode's `ShallowFBCSPNet` with its default sizes, by a
    faster route, and either network loads the other's state dict.

    Parameters
    ----------
    n_chans : int
        The number of channels.
    n_outputs : int
        The number of classes.
    n_times : int
        The number of samples from which one prediction is made, 99 or more.
    drop_prob : float, default 0.5
        The probability of dropout before the classifier.

    Attributes
    ----------
    n_chans : int
        The number of channels.
    n_pools : int
        The number of 75-sample pools, one every 15 samples, that the classifier reads.
    conv_time_spat : torch.nn.ModuleDict
        `conv_time`, with a weight of shape (40, 1, 25, 1) and a bias of shape (40,), and
        `conv_spat`, with a weight of shape (40, 40, 1, n_chans).
    bnorm : torch.nn.BatchNorm2d
        The batch norm, whose parameters and running statistics have the shape (40,).
    drop : torch.nn.Dropout
        The dropout.
    final_layer : torch.nn.ModuleDict
        `conv_classifier`, with a weight of shape (n_outputs, 40, n_pools, 1) and a bias of shape
        (n_outputs,).

    Notes
    -----
    The convolutions and the batch norm only hold their parameters. They are never called, so
    forward hooks on them do not run.

    References
    ----------
    Schirrmeister et al. (2017). Deep learning with convolutional neural networks for EEG decoding
    and visualization. Human Brain Mapping.

    Examples
    --------
    >>> import torch
    >>> from neurotrait.eeg import ShallowNet
    >>> _ = torch.manual_seed(0)
    >>> net = ShallowNet(n_chans=19, n_outputs=2, n_times=600).eval()
    >>> net(torch.randn(4, 19, 600)).shape
    torch.Size([4, 2])

    Longer input gives a prediction every 15 samples, and `cropped` gives their mean.

    >>> x = torch.randn(4, 19, 900)
    >>> net(x).shape
    torch.Size([4, 2, 21])
    >>> torch.allclose(net.cropped(x), net(x).mean(dim=2), atol=1e-4)
    True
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
        """Return the logits at each position of the network in the input.

        Parameters
        ----------
        x : Tensor of shape (batch, n_chans, time)
            The signals, of `n_times` samples or more.

        Returns
        -------
        Tensor of shape (batch, n_outputs) or (batch, n_outputs, n_positions)
            The network slides along the input, 15 samples at a time. If it fits only once, as it
            does in `n_times` samples, there is no last axis.
        """
        log_power = _log_power([self], x[None])[0]
        classifier = self.final_layer.conv_classifier
        return functional.conv1d(log_power, classifier.weight[..., 0], classifier.bias).squeeze(2)

    def cropped(self, x: Tensor) -> Tensor:
        """Return the logits averaged over every position of the network in the input.

        Parameters
        ----------
        x : Tensor of shape (batch, n_chans, time)
            The signals, of `n_times` samples or more.

        Returns
        -------
        Tensor of shape (batch, n_outputs)
            The mean of what `forward` gives at each position.
        """
        return cropped_together([self], x[None])[0]


def cropped_together(nets: Sequence[ShallowNet], x: Tensor) -> Tensor:
    """Run `cropped` for networks of one shape, in as few kernel launches as one network takes.

    Each has its own batch in `x`, which is (networks, batch, channels, time). The result is
    (networks, batch, outputs).
    """
    log_power = _log_power(nets, x)
    n_all_pools = log_power.shape[3]
    n_pools = nets[0].n_pools
    n_positions = n_all_pools - n_pools + 1
    with torch.autocast(x.device.type, enabled=False):
        # The classifier is linear, so the average can be taken before it. Column j of this banded
        # matrix marks the pools that are the classifier's j-th input at some position.
        positions = log_power.new_ones(n_all_pools, n_pools).tril_().triu_(1 - n_positions)
        weight = _stacked(nets, "final_layer.conv_classifier.weight")
        bias = _stacked(nets, "final_layer.conv_classifier.bias")
        averaged = (log_power @ positions).flatten(2) / n_positions  # filters by pools, flattened
        return torch.baddbmm(bias[:, None], averaged, weight.flatten(2).mT)


class _Convolution(NamedTuple):
    """The two convolutions as one: y = weight * (x - offset) + level.

    Sums of squares lose digits to an offset. So each channel's mean is taken out of x, and what it
    adds to y is carried beside the sums, with the bias.
    """

    weight: Tensor
    """(networks, filters, channels, taps)"""
    offset: Tensor
    """(networks, batch, channels, 1)"""
    level: Tensor
    """(networks, batch, filters)"""


def _stacked(nets: Sequence[ShallowNet], name: str) -> Tensor:
    """Return the networks' parameters or buffers of one dotted name, along a new first axis."""
    tensor_of = attrgetter(name)
    return torch.stack([tensor_of(net) for net in nets])


def _log_power(nets: Sequence[ShallowNet], x: Tensor) -> Tensor:
    """Return dropout(log(pooled((a y + c)^2))), which is everything before the classifier.

    `x` is (networks, batch, channels, time), and the result is (networks, batch, filters, pools).
    """
    if x.ndim == 5:  # braindecode's networks also take a last axis of length 1
        x = x.squeeze(4)
    first_net = nets[0]
    _check_shape(x, first_net)
    device_type = x.device.type
    # Under autocast only the convolution is coarse: it is nearly all of the work.
    convolution_dtype = x.dtype
    if torch.is_autocast_enabled(device_type):
        convolution_dtype = torch.get_autocast_dtype(device_type)

    with torch.autocast(device_type, enabled=False):
        convolution = _merge_convolutions(nets, x)
        sums, squares = _block_sums(x, convolution, convolution_dtype)
        if first_net.bnorm.training:
            shift, variance = _batch_statistics(nets, x, convolution, sums, squares)
        else:
            shift, variance = _running_statistics(nets, convolution)

        # The sums leave the level out of y, so c takes it in. Both broadcast over the blocks.
        gain = _stacked(nets, "bnorm.weight")
        bias = _stacked(nets, "bnorm.bias")
        a = (gain * torch.rsqrt(variance + first_net.bnorm.eps))[:, None, :, None]
        c = a * shift[..., None] + bias[:, None, :, None]
        # Each block's mean of a^2 y^2 + 2 a c y, as (networks, batch, filters, blocks).
        blocks = torch.addcmul(squares * (a.square() / _STRIDE), sums, a * c * (2 / _STRIDE))
        pooled = functional.avg_pool1d(blocks.flatten(0, 1), _POOL // _STRIDE, stride=1)
        power = pooled.unflatten(0, x.shape[:2]) + c.square()
        return first_net.drop(power.clamp(min=_LEAST_POWER).log())


def _check_shape(x: Tensor, net: ShallowNet) -> None:
    shortest = _SHORTEST + _STRIDE * (net.n_pools - 1)
    if x.ndim != 4 or x.shape[2] != net.n_chans or x.shape[3] < shortest:
        raise ValueError(
            f"Expected (batch, {net.n_chans}, {shortest} or more), got {tuple(x.shape[1:])}."
        )


def _merge_convolutions(nets: Sequence[ShallowNet], x: Tensor) -> _Convolution:
    """Multiply the convolution in time by the one across channels."""
    temporal = _stacked(nets, "conv_time_spat.conv_time.weight")
    bias = _stacked(nets, "conv_time_spat.conv_time.bias")
    spatial = _stacked(nets, "conv_time_spat.conv_spat.weight")[:, :, :, 0]
    # The axes are network, filter, temporal filter (g), channel and tap.
    weight = torch.einsum("nfgc,ngt->nfct", spatial, temporal[:, :, 0, :, 0])
    offset = x.detach().mean(3, keepdim=True)
    level = offset[..., 0] @ weight.sum(3).mT + bias[:, None] @ spatial.sum(3).mT
    return _Convolution(weight, offset, level)


def _batch_statistics(
    nets: Sequence[ShallowNet], x: Tensor, convolution: _Convolution, sums: Tensor, squares: Tensor
) -> tuple[Tensor, Tensor]:
    """Measure y's mean and variance over the batch, and update the running statistics by them.

    Return the shift, which is each example's level less that mean (networks, batch, filters), and
    the variance (networks, filters). `sums` and `squares` are from `_block_sums`.
    """
    n_convolved = x.shape[3] - _TAPS + 1
    total = sums.sum(3)  # (networks, batch, filters)
    total_square = squares.sum(3)
    if n_convolved % _STRIDE:  # the last samples fill no block, but batch norm sees them
        last_x = x[..., sums.shape[3] * _STRIDE :] - convolution.offset
        # The axes are network, example (b), channel, position, tap and filter.
        last_y = torch.einsum("nbcpt,nfct->nbfp", last_x.unfold(3, _TAPS, 1), convolution.weight)
        total = total + last_y.sum(3)
        total_square = total_square + last_y.square().sum(3)

    mean = (total / n_convolved + convolution.level).mean(1)
    shift = convolution.level - mean[:, None]
    variance = ((total_square + 2 * shift * total) / n_convolved + shift.square()).mean(1)
    n_values = x.shape[1] * n_convolved
    unbiased_variance = variance.detach() * n_values / (n_values - 1)
    _update_running_statistics(nets, mean.detach(), unbiased_variance)
    return shift, variance


def _running_statistics(
    nets: Sequence[ShallowNet], convolution: _Convolution
) -> tuple[Tensor, Tensor]:
    """Return the shift and variance as `_batch_statistics` does, from what training recorded."""
    mean = _stacked(nets, "bnorm.running_mean")
    variance = _stacked(nets, "bnorm.running_var")
    return convolution.level - mean[:, None], variance


def _update_running_statistics(
    nets: Sequence[ShallowNet], means: Tensor, variances: Tensor
) -> None:
    for net, mean, variance in zip(nets, means, variances, strict=True):
        net.bnorm.running_mean.lerp_(mean, net.bnorm.momentum)
        net.bnorm.running_var.lerp_(variance, net.bnorm.momentum)
        net.bnorm.num_batches_tracked += 1


def _block_sums(x: Tensor, convolution: _Convolution, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return the sums of y and of y squared in each block, for y = weight * (x - offset).

    Both are (networks, batch, filters, blocks). The convolution runs in `dtype`, as three matrix
    products: the DFT of each frame, the mixing of channels into filters within each bin, and the
    inverse DFT.
    """
    n_nets, batch_size, n_chans, n_times = x.shape
    n_blocks = (n_times - _TAPS + 1) // _STRIDE
    n_frames = math.ceil(n_blocks / _BLOCKS_PER_FRAME)
    padding = n_frames * _HOP + _TAPS - 1 - n_times

    mix = _mixing_matrices(convolution.weight, x, dtype)
    dft = _dft(dtype, x.device)
    forward = dft.forward.expand(n_nets, -1, -1)
    inverse = dft.inverse.expand(n_nets, -1, -1)

    chunk_size = max(1, _CPU_FRAMES // n_frames) if x.device.type == "cpu" else batch_size
    chunks = x.split(chunk_size, dim=1)
    offsets = convolution.offset.split(chunk_size, dim=1)
    chunk_moments = []
    for chunk, offset in zip(chunks, offsets, strict=True):
        centred = (chunk - offset).to(dtype)
        frames = functional.pad(centred, (0, padding)).unfold(3, _FRAME, _HOP)
        # (networks, channels * examples * frames, samples)
        frames = frames.transpose(1, 2).reshape(n_nets, -1, _FRAME)
        # (networks * bins, 2 * channels, examples * frames)
        spectra = torch.bmm(forward, frames.mT).view(n_nets * _BINS, 2 * n_chans, -1)
        # (networks, samples, filters * examples * frames)
        y = torch.bmm(inverse, torch.bmm(mix, spectra).view(n_nets, 2 * _BINS, -1))
        moments = _Moments.apply(y.view(n_nets * _BLOCKS_PER_FRAME, _STRIDE, -1), x.dtype)
        moments = moments.view(2, n_nets, _BLOCKS_PER_FRAME, _FILTERS, chunk.shape[1], n_frames)
        # (networks, examples, 2, filters, frames, blocks of a frame)
        chunk_moments.append(moments.permute(1, 4, 0, 3, 5, 2))
    sums, squares = torch.cat(chunk_moments, dim=1).flatten(4)[..., :n_blocks].unbind(2)
    return sums, squares


def _mixing_matrices(weight: Tensor, x: Tensor, dtype: torch.dtype) -> Tensor:
    """Return, per bin, a real matrix that multiplies channels by the filters' conjugate spectra.

    The result is (networks * bins, 2 * filters, 2 * channels) in `dtype`, with the real parts
    before the imaginary ones. The spectra themselves are computed at the precision of `x`.
    """
    n_nets, _, n_chans, _ = weight.shape
    spectra = _dft(x.dtype, x.device).forward[:, :_TAPS] @ weight.flatten(1, 2).mT
    real, imaginary = spectra.reshape(n_nets * _BINS, 2, _FILTERS, n_chans).to(dtype).unbind(1)
    to_real = torch.cat([real, imaginary], dim=2)
    to_imaginary = torch.cat([-imaginary, real], dim=2)
    return torch.cat([to_real, to_imaginary], dim=1)


class _Moments(torch.autograd.Function):
    """Sums of y and y squared over axis 1, with a backward pass that touches y once."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, dtype: torch.dtype) -> Tensor:
        """Return both sums in `dtype`, along a new first axis."""
        ctx.save_for_backward(y)
        return torch.stack([y.sum(1, dtype=dtype), y.square().sum(1, dtype=dtype)])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        """Return y's gradient: that of the sums, plus 2 y times that of the squares."""
        (y,) = ctx.saved_tensors
        (gradient,) = gradients
        of_sums, of_squares = gradient.contiguous().to(y.dtype)[:, :, None]
        return torch.addcmul(of_sums, y, of_squares, value=2), None


class _Dft(NamedTuple):
    """The DFT of a frame as real matrices. Each bin has a real and then an imaginary part."""

    forward: Tensor
    """(2 * bins, samples of a frame)"""
    inverse: Tensor
    """(hop, 2 * bins): only the samples that do not wrap around."""


@cache
@torch.inference_mode(False)  # a tensor made in inference mode could not be used in training
def _dft(dtype: torch.dtype, device: torch.device) -> _Dft:
    spectra = torch.fft.rfft(torch.eye(_FRAME, dtype=torch.float64))
    forward = torch.view_as_real(spectra).flatten(1).T
    basis = torch.eye(2 * _BINS, dtype=torch.float64).view(-1, _BINS, 2)
    inverse = torch.fft.irfft(torch.view_as_complex(basis), _FRAME)[:, :_HOP].T
    return _Dft(forward.to(device, dtype).contiguous(), inverse.to(device, dtype).contiguous())
