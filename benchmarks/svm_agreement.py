"""The share of held-out predictions that equal LibSVM's, at every point of the default grid."""

import argparse
from itertools import product

import common  # noqa: F401  (it limits the threads)
import numpy as np
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from neurotrait.fmri.models.classifier import fit_predict
from neurotrait.stats.nuisance import Nuisance
from neurotrait.study.people.arms import select_part


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", help="a prepared fMRI cohort of over 400 people")
    parser.add_argument("--target", required=True)
    options = parser.parse_args()
    cohort, sample = select_part(options.cohort, "fMRI cohort", None, target=options.target)
    stored, rng = cohort.array("connectomes"), np.random.default_rng(0)
    for C, share in product([1, 4, 16], [1 / 16, 1 / 4, 1]):
        equal, rounded, gamma = [], [], share / (len(stored) - 1)
        for trial in range(40):  # each with its own parcel and 390 training people
            parcel, order = rng.integers(len(stored)), rng.permutation(len(sample.table))[:600]
            features = np.delete(stored[parcel][sample.table.index[order]], parcel, axis=1)
            whole = np.isfinite(features).all(1)
            features, labels = features[whole].astype(float), sample.labels[order][whole][:390]
            labels = rng.permutation(labels) if trial % 2 else labels
            scaled = StandardScaler().fit(features[:390]).transform(features)
            kernel = rbf_kernel(scaled, scaled[:390], gamma=gamma)
            model = SVC(kernel="precomputed", C=C, class_weight="balanced").fit(
                kernel[:390], labels
            )
            ours = fit_predict([features], Nuisance(features[:, :0]), labels, C, gamma, "cpu")
            equal.append((ours > 0) == model.predict(kernel[390:]))
            # LibSVM's bias is arbitrary if its only free vectors are a rounding error from a bound.
            alpha = np.abs(model.dual_coef_[0])
            slack = np.minimum(alpha, C * model.class_weight_[1 * labels[model.support_]] - alpha)
            rounded.append(0 < slack.max() < 1e-9)
        others = np.concatenate([own for own, odd in zip(equal, rounded, strict=True) if not odd])
        print(
            f"C {C}, gamma {share:g} x scale: {np.concatenate(equal).mean():.2%}; "
            f"{others.mean():.2%} without the {sum(rounded)} fits where rounding sets LibSVM's bias"
        )


if __name__ == "__main__":
    main()
