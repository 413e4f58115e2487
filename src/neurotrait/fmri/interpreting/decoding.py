"""Forward and reverse inference on parcels, by BrainMap's method.

A parcel selects the experiments that have a focus in it. Say that it selects S of N experiments,
which have F foci in all. A domain has N_d of the experiments and F_d of the foci, and k of its
experiments are selected.

- Forward inference asks whether the domain activates the parcel. Its likelihood is
  (k / F_d) / (S / F), and its p is the chance of k or more from Binomial(F_d, S / F).
- Reverse inference asks which domain an activation points to. Its probability is the likelihood
  times N_d, scaled to sum to 1 over domains. Its p is from the chi-square test of selection by
  domain, over experiments, with no continuity correction.
"""

import numpy as np
import pandas as pd
from scipy import special

from neurotrait.fmri.atlas.voxels import values_at
from neurotrait.fmri.interpreting.literature import Literature
from neurotrait.stats.permutations import ALPHA

_FEWEST_EXPERIMENTS = 5
"""If a parcel selects fewer of a domain's experiments, both p are 1."""


def decode(
    volume: np.ndarray, affine: np.ndarray, labels: np.ndarray, literature: Literature
) -> pd.DataFrame:
    """Return a row for each domain and each parcel of `labels` in an atlas's `volume`.

    Each parcel's p-values are adjusted for false discovery over the domains.
    """
    in_domain = literature.domains.to_numpy(float)  # (experiments, domains)
    selected = _select_experiments(volume, affine, labels, literature)  # (parcels, experiments)
    n_experiments, n_domains = in_domain.shape
    n_both = selected @ in_domain  # k: (parcels, domains)
    n_selected = selected.sum(1, keepdims=True)  # S: (parcels, 1)
    n_in_domain = in_domain.sum(0)  # N_d: (domains,)
    n_domain_foci = np.bincount(literature.experiments, minlength=n_experiments) @ in_domain  # F_d
    base_rate = n_selected / len(literature.foci)

    # A parcel may select nothing or everything, and so may a domain.
    with np.errstate(invalid="ignore", divide="ignore"):
        likelihood = n_both / n_domain_foci / base_rate
        probability = likelihood * n_in_domain
        probability /= probability.sum(1, keepdims=True)
        excess = n_both - n_selected * n_in_domain / n_experiments
        margins = (
            n_selected * (n_experiments - n_selected) * n_in_domain * (n_experiments - n_in_domain)
        )
        chi_square = np.nan_to_num(n_experiments**3 * excess**2 / margins, posinf=0)

    # The upper tails of the binomial and chi-square distributions.
    p_binomial = special.bdtrc(n_both.astype(int) - 1, n_domain_foci.astype(int), base_rate)
    p_chi_square = special.chdtrc(1, chi_square)
    p_forward = _adjust(p_binomial, n_both)
    p_reverse = _adjust(p_chi_square, n_both)
    # The reverse test is two-sided, and a domain that avoids a parcel is not its function.
    significant = (p_forward < ALPHA) & (p_reverse < ALPHA) & (excess > 0)
    return pd.DataFrame(
        {
            "parcel": np.repeat(labels, n_domains),
            "domain": np.tile(literature.domains.columns, len(labels)),
            "n_experiments": n_both.astype(int).ravel(),
            "likelihood": likelihood.ravel(),
            "p_forward": p_forward.ravel(),
            "probability": probability.ravel(),
            "p_reverse": p_reverse.ravel(),
            "significant": significant.ravel(),
        }
    )


def _select_experiments(
    volume: np.ndarray, affine: np.ndarray, labels: np.ndarray, literature: Literature
) -> np.ndarray:
    """Return (parcels, experiments): 1 where the experiment has a focus in the parcel, else 0."""
    parcel_of_focus = pd.Index(labels).get_indexer(values_at(volume, affine, literature.foci))
    in_a_parcel = parcel_of_focus >= 0
    selected = np.zeros((len(labels), len(literature.domains)))
    selected[parcel_of_focus[in_a_parcel], literature.experiments[in_a_parcel]] = 1
    return selected


def _adjust(p: np.ndarray, n_both: np.ndarray) -> np.ndarray:
    """Adjust each row of (parcels, domains) by Benjamini and Hochberg's method."""
    from scipy import stats  # slow to import

    return stats.false_discovery_control(np.where(n_both < _FEWEST_EXPERIMENTS, 1, p), axis=1)
