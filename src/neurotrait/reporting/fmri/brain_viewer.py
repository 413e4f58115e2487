"""The data of the brain that a reader can turn, which templates/assets/viewer.js draws."""

import base64
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from neurotrait.reporting.fmri.brain import Brain, Hemisphere
from neurotrait.reporting.fmri.brain_figure import COLOURS, Limits, ScoreMap

_UNITS_PER_MM = 100
_NO_SCORE = -1
_N_COLOURS = 64


def viewer_data(
    brain: Brain, parcels: pd.DataFrame, maps: list[ScoreMap], limits: Limits
) -> dict[str, Any]:
    """Return what the page's script needs, ready to be written as JSON."""
    colours = colormaps[COLOURS](np.linspace(0, 1, _N_COLOURS), bytes=True)
    return {
        "hemispheres": [_hemisphere_data(hemisphere) for hemisphere in brain.hemispheres],
        "parcels": parcels[["parcel", "name"]].to_numpy().tolist(),
        "maps": [_map_data(score_map) for score_map in maps],
        "limits": limits,
        "colours": colours[:, :3].tolist(),
    }


def _hemisphere_data(hemisphere: Hemisphere) -> dict[str, str]:
    return {
        "points": _packed(_UNITS_PER_MM * hemisphere.points),
        "faces": _packed(hemisphere.faces),
        "rows": _packed(hemisphere.rows),
    }


def _map_data(score_map: ScoreMap) -> dict[str, list[Any]]:
    # JavaScript rounds halves otherwise, and would disagree with the tables.
    texts = score_map.scores.map(lambda score: "not scored" if pd.isna(score) else f"{score:.1%}")
    return {
        "scores": score_map.scores_to_colour.fillna(_NO_SCORE).round(4).tolist(),
        "texts": texts.mask(score_map.confounded, texts + ", confounded").tolist(),
        "significant": score_map.significant.tolist(),
    }


def _packed(array: np.ndarray) -> str:
    """Write an array as little-endian 16-bit integers, in base64."""
    return base64.b64encode(np.rint(array).astype("<i2").tobytes()).decode()
