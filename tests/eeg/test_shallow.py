"""ShallowNet against braindecode's ShallowFBCSPNet, which is the reference."""

import warnings

import pytest
import torch

from neurotrait.eeg import ShallowNet

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    from braindecode.models import ShallowFBCSPNet


def net_and_reference(n_chans, n_outputs, n_times, dtype, device):
    """Return both networks with the same disturbed weights. The reference is in float64."""
    torch.manual_seed(0)
    reference = ShallowFBCSPNet(n_chans, n_outputs, n_times, drop_prob=0)
    with torch.no_grad():
        for tensor in [*reference.parameters(), reference.bnorm.running_mean]:
            tensor += 0.05 * torch.randn_like(tensor)
    net = ShallowNet(n_chans, n_outputs, n_times, drop_prob=0)
    net.load_state_dict(reference.state_dict())
    return net.to(device, dtype), reference.double()


def close(actual, expected, tolerance, scale=None):
    """Whether the error is within `tolerance` times `scale`, by default the largest value."""
    if scale is None:
        scale = expected.abs().max()
    error = (actual.detach().cpu().double() - expected).abs().max()
    return actual.shape == expected.shape and error <= tolerance * scale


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
    net, reference = net_and_reference(n_chans, n_outputs, n_times, dtype, device)
    x = torch.randn(batch, n_chans, length, dtype=torch.float64) + torch.randn(batch, n_chans, 1)
    net_input = x.to(device, dtype, copy=True).requires_grad_()
    reference_input = x.requires_grad_()
    output = net.train(training)(net_input)
    expected = reference.train(training)(reference_input)
    output.sin().sum().backward()
    expected.sin().sum().backward()

    assert close(output, expected, tolerance)
    assert close(net_input.grad, reference_input.grad, 5 * tolerance)
    scale = max(parameter.grad.abs().max() for parameter in reference.parameters())
    for name, parameter in reference.named_parameters():
        assert close(net.get_parameter(name).grad, parameter.grad, 5 * tolerance, scale), name
    for name, buffer in reference.named_buffers():
        assert close(net.get_buffer(name), buffer, tolerance), name


def test_a_large_offset_costs_no_precision():
    net, reference = net_and_reference(4, 2, 600, torch.float32, "cpu")
    x = torch.randn(4, 4, 600) + 300
    assert close(net(x), reference(x.double()), 1e-3)


def test_cropped_is_the_mean_over_positions():
    net, reference = net_and_reference(4, 2, 600, torch.float64, "cpu")
    x = torch.randn(3, 4, 1500, dtype=torch.float64)
    assert close(net.cropped(x), reference(x).mean(2), 1e-10)


def test_state_dict_loads_into_braindecode_and_starts_alike():
    net = ShallowNet(21, 2, 600)
    reference = ShallowFBCSPNet(21, 2, 600)
    for name, tensor in reference.named_parameters():
        largest = net.get_parameter(name).abs().max().item()
        assert largest == pytest.approx(tensor.abs().max().item(), rel=0.02)
    reference.load_state_dict(net.state_dict())
    assert net.drop.p == reference.drop.p


def test_training_follows_inference():
    net = ShallowNet(2, 2, 99)
    x = torch.randn(2, 2, 120)
    with torch.inference_mode():
        net.eval()(x)
    net.train()(x).sum().backward()
    assert net.bnorm.weight.grad.any()
