"""The fMRI models that can run beside the parcels', in the order of `models.tsv`."""

MODELS = {
    "whole_brain": "neurotrait.fmri.models.whole_brain:WholeBrain",
    "tangent": "neurotrait.fmri.models.whole_brain:Tangent",
    "stack": "neurotrait.fmri.models.stack:Stack",
}
"""Each model's name in `--models`, and its class. None is imported until a study needs it."""
