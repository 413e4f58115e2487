"""Tables of predictions whose cause is known."""

import numpy as np
import pandas as pd

N_PEOPLE = 300
IS_ILL = np.arange(N_PEOPLE) % 2 == 0
SIGN = np.where(IS_ILL, 1.0, -1.0)


def noise(seed):
    return np.random.default_rng(seed).standard_normal(N_PEOPLE)


HIGHER_IF_ILL = 0.7 * SIGN + noise(1)
TRUE_EFFECT = SIGN + noise(2)
UNEVEN_SITES = np.where(HIGHER_IF_ILL > 0, "Lyon", "Oslo")


def predictions(scores, **columns):
    """Return a table in which age and sex have nothing to do with the classes or the scores."""
    scores = scores + 0.3 * noise(0)
    table = {
        "participant_id": [f"p{row}" for row in range(N_PEOPLE)],
        "truth": np.where(IS_ILL, "abnormal", "normal"),
        "predicted": np.where(scores > 0, "abnormal", "normal"),
        "score": scores,
        "age": (40 + 8 * noise(3)).round(1),
        "sex": np.where(noise(4) > 0, "F", "M"),
    }
    return pd.DataFrame(table | columns)


def dates(days):
    """Write days as a table might, each with a time of its own."""
    minutes = pd.to_timedelta(np.arange(N_PEOPLE), "min")
    return (pd.Timestamp("2019-03-01 08:00") + pd.to_timedelta(days, "D") + minutes).astype("str")
