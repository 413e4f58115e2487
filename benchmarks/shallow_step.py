"""One float32 training step (forward, backward, AdamW) of ShallowNet against braindecode's."""

import argparse
import warnings
from functools import partial

import common  # first, as it limits the threads
import torch

from neurotrait.eeg import ShallowNet


def step(forward, optimiser, x, y):
    optimiser.zero_grad()
    loss = torch.nn.functional.cross_entropy(forward(x), y)
    loss.backward()
    optimiser.step()
    return loss.item()  # also waits for a GPU


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    with warnings.catch_warnings(action="ignore"):
        from braindecode.models import ShallowFBCSPNet

    for batch, n_chans, n_times in [(64, 21, 600), (64, 21, 6000), (8, 19, 2000), (32, 64, 1000)]:
        x = torch.randn(batch, n_chans, n_times, device=device)
        y = torch.randint(2, (batch,), device=device)
        ours, theirs = ShallowNet(n_chans, 2, 600), ShallowFBCSPNet(n_chans, 2, 600)
        ours.load_state_dict(theirs.state_dict())

        def cropped(x, theirs=theirs):
            return theirs(x).reshape(len(x), 2, -1).mean(2)

        ours_time, their_time = (
            common.fastest(
                partial(step, forward, torch.optim.AdamW(model.to(device).parameters()), x, y), 5
            )
            for model, forward in ((ours, ours.cropped), (theirs, cropped))
        )
        print(
            f"{batch} x {n_chans} x {n_times}: neurotrait {1000 * ours_time:.0f} ms, "
            f"braindecode {1000 * their_time:.0f} ms, {their_time / ours_time:.1f}x"
        )


if __name__ == "__main__":
    main()
