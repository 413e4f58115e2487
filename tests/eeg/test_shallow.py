"""Our ShallowNet against braindecode's."""

import warnings

import pytest
import torch

from neurotrait.eeg import ShallowNet

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from braindecode.models import ShallowFBCSPNet


def pair(n_chans, n_outputs, n_times, dtype, device):
    torch.manual_seed(0)
    theirs = ShallowFBCSPNet(n_chans, n_outputs, n_times, drop_prob=0)
    with torch.no_grad():
        for tensor in [*theirs.parameters(), theirs.bnorm.running_mean]:
            tensor += 0.05 * torch.randn_like(tensor)
    ours = ShallowNet(n_chans, n_outputs, n_times, drop_prob=0)
    ours.load_state_dict(theirs.state_dict())
    return ours.to(device, dtype), theirs.double()


def close(ours, theirs, tolerance, scale=None):
    error = (ours.detach().cpu().double() - theirs).abs().max()
    return ours.shape == theirs.shape and error <= tolerance * (scale or theirs.abs().max())


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 2e-4)])
@pytest.mark.parametrize(
    ("batch", "n_chans", "n_outputs", "n_times", "length"),
    [
        (25, 21, 2, 600, 600),
        (2, 2, 3, 99, 99),
        (1, 2, 2, 99, 400),
        (3, 19, 2, 600, 6000),
        (4, 5, 4, 264, 278),
        (2, 4, 2, 144, 204),
    ],
)
def test_outputs_gradients_and_statistics(
    batch, n_chans, n_outputs, n_times, length, dtype, tolerance, training, device
):
    ours, theirs = pair(n_chans, n_outputs, n_times, dtype, device)
    x = torch.randn(batch, n_chans, length, dtype=torch.float64) + torch.randn(batch, n_chans, 1)
    inputs = [x.to(device, dtype, copy=True).requires_grad_(), x.requires_grad_()]
    outputs = [
        model.train(training)(own) for model, own in zip((ours, theirs), inputs, strict=True)
    ]
    for output in outputs:
        output.sin().sum().backward()
    assert close(*outputs, tolerance)
    assert close(inputs[0].grad, inputs[1].grad, 5 * tolerance)
    scale = max(parameter.grad.abs().max() for parameter in theirs.parameters())
    for name, parameter in theirs.named_parameters():
        assert close(ours.get_parameter(name).grad, parameter.grad, 5 * tolerance, scale), name
    for name, buffer in theirs.named_buffers():
        assert close(ours.get_buffer(name), buffer, tolerance), name


def test_a_large_offset_costs_no_precision():
    ours, theirs = pair(4, 2, 600, torch.float32, "cpu")
    x = torch.randn(4, 4, 600) + 300
    assert close(ours(x), theirs(x.double()), 1e-3)


def test_cropped_is_the_mean_over_positions():
    ours, theirs = pair(4, 2, 600, torch.float64, "cpu")
    x = torch.randn(3, 4, 1500, dtype=torch.float64)
    assert close(ours.cropped(x), theirs(x).mean(2), 1e-10)


def test_state_dict_loads_into_braindecode_and_starts_alike():
    ours, theirs = ShallowNet(21, 2, 600), ShallowFBCSPNet(21, 2, 600)
    for name, tensor in theirs.named_parameters():
        assert ours.get_parameter(name).abs().max().item() == pytest.approx(
            tensor.abs().max().item(), rel=0.02
        )
    theirs.load_state_dict(ours.state_dict())
    assert ours.drop.p == theirs.drop.p


def test_training_follows_inference():
    model, x = ShallowNet(2, 2, 99), torch.randn(2, 2, 120)
    with torch.inference_mode():
        model.eval()(x)
    model.train()(x).sum().backward()
    assert model.bnorm.weight.grad.any()
