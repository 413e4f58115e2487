"""fMRI cohorts whose effects have a known cause."""

import numpy as np
import pandas as pd
from study_helpers import UNTUNED

from neurotrait import fmri

N_PEOPLE = 120
IS_PATIENT = np.arange(N_PEOPLE) % 2 == 0
SIGN = np.where(IS_PATIENT, 1.0, -1.0)
MOTION = 0.9 * SIGN + np.random.default_rng(100).standard_normal(N_PEOPLE)
MEAN_FD = 0.5 + 0.1 * MOTION
UNEVEN_SITES = np.where(MOTION > 0, "Lyon", "Oslo")
ONE_CLASS_EACH = np.resize(list("abcd"), N_PEOPLE)
QUICK = UNTUNED | {"folds": 3, "permutations": 39, "models": "none"}


def prepare_planted(out, seed, first=0.0, second=0.0, **columns):
    """Prepare six parcels. The `first` effect is among parcels 1-3, and the `second` among 4-6."""
    z = np.random.default_rng(seed).normal(0, 0.1, (N_PEOPLE, 6, 6))
    z[:, :3, :3] += 0.1 * np.reshape(first, (-1, 1, 1))
    z[:, 3:, 3:] += 0.1 * np.reshape(second, (-1, 1, 1))
    matrices = np.where(np.eye(6), 1, np.tanh((z + z.mT) / 2))
    ids = [f"{out.name}-{row:03}" for row in range(N_PEOPLE)]
    groups = np.where(IS_PATIENT, "patient", "control")
    table = pd.DataFrame({"participant_id": ids, "group": groups} | columns)
    return fmri.prepare(dict(zip(ids, matrices, strict=True)), participants=table, out=out, jobs=1)
