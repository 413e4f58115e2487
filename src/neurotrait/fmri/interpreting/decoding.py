"""Forward and reverse inference on parcels, by BrainMap's method."""

import numpy as np
import pandas as pd
from scipy import special

from neurotrait.fmri.atlas.voxels import values_at
from neurotrait.fmri.interpreting.literature import Literature
from neurotrait.stats.comparisons import false_discovery
from neurotrait.stats.permutations import ALPHA

_FEWEST = 5


def decode(
    volume: np.ndarray, affine: np.ndarray, labels: np.ndarray, literature: Literature
) -> pd.DataFrame:
    """Return a row for each parcel and domain. A parcel selects experiments with a focus in it."""
    parcels = pd.Index(labels).get_indexer(values_at(volume, affine, literature.foci))
    domains = literature.domains.to_numpy(float)
    selected = np.zeros((len(labels) + 1, len(domains)))  # the last row takes all other foci
    selected[parcels, literature.experiments] = 1

    both, n_selected = selected[:-1] @ domains, selected[:-1].sum(1, keepdims=True)
    n_all, n_domain, n_foci = len(domains), domains.sum(0), len(literature.foci)
    domain_foci = np.bincount(literature.experiments, minlength=n_all) @ domains
    with np.errstate(invalid="ignore", divide="ignore"):
        likelihood = both / domain_foci / (n_selected / n_foci)
        posterior = likelihood * n_domain
        posterior /= posterior.sum(1, keepdims=True)
        excess = both - n_selected * n_domain / n_all
        margins = n_selected * (n_all - n_selected) * n_domain * (n_all - n_domain)
        chi_square = np.nan_to_num(n_all**3 * excess**2 / margins, posinf=0)
    forward = special.bdtrc(both.astype(int) - 1, domain_foci.astype(int), n_selected / n_foci)
    p_forward, p_reverse = (
        np.array([false_discovery(row) for row in np.where(both < _FEWEST, 1, p)])
        for p in (forward, special.chdtrc(1, chi_square))
    )
    columns = {
        "parcel": np.repeat(labels, domains.shape[1]),
        "domain": np.tile(literature.domains.columns, len(labels)),
        "n_experiments": both.astype(int),
        "likelihood": likelihood,
        "p_forward": p_forward,
        "probability": posterior,
        "p_reverse": p_reverse,
        # The reverse test is two-sided, and a domain that avoids a parcel is not its function.
        "significant": (p_forward < ALPHA) & (p_reverse < ALPHA) & (excess > 0),
    }
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})
