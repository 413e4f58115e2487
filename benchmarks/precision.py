"""Run one EEG study in bfloat16, to compare with the same study in float32.

Products are computed as the hardware does it, from rounded inputs with a float32 sum, so this runs
at a usable speed on any CPU. It says nothing about time.
"""

import argparse

import common  # noqa: F401  (first, as it limits the threads)
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import neurotrait

_COPIED_OPTIONS = ("target", "seeds", "epochs", "folds")


class ImitatedBfloat16(TorchDispatchMode):
    """While active, multiplies batches of bfloat16 matrices in float32, and rounds the product."""

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        if function is torch.ops.aten.bmm.default:
            left, right = arguments
            if left.dtype == torch.bfloat16:
                return function(left.float(), right.float()).bfloat16()
        return function(*arguments, **(options or {}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", help="a prepared EEG cohort")
    parser.add_argument("study", help="a float32 study of it")
    parser.add_argument("out", help="the folder for the bfloat16 study")
    paths = parser.parse_args()
    fine = neurotrait.Study.open(paths.study)
    options = {name: fine.manifest["options"][name] for name in _COPIED_OPTIONS}
    with ImitatedBfloat16():
        coarse = neurotrait.eeg.study(
            paths.cohort, precision="bfloat16", jobs=1, device="cpu", out=paths.out, **options
        )
    is_equal = fine.predictions["predicted"] == coarse.predictions["predicted"]
    r = fine.predictions["score"].corr(coarse.predictions["score"])
    print(f"float32: {fine.summary['balanced_accuracy']:.4f}")
    print(f"bfloat16: {coarse.summary['balanced_accuracy']:.4f}")
    print(f"equal predictions: {is_equal.mean():.1%}")
    print(f"correlation of scores: {r:.4f}")


if __name__ == "__main__":
    main()
