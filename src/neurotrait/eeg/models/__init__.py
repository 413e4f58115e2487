"""The EEG models that can run beside the network, in the order of `models.tsv`."""

MODELS = {
    "ensemble": "neurotrait.eeg.models.ensemble:Ensemble",
    "band_power": "neurotrait.eeg.models.linear:BandPowerModel",
    "covariance": "neurotrait.eeg.models.linear:CovarianceModel",
}
"""Each model's name and class. Every study runs them all."""

CONTROLS = {
    "shuffled_time": "neurotrait.eeg.models.controls:ShuffledTime",
    "no_delta": "neurotrait.eeg.models.controls:WithoutBand",
    "no_theta": "neurotrait.eeg.models.controls:WithoutBand",
    "no_alpha": "neurotrait.eeg.models.controls:WithoutBand",
    "no_beta": "neurotrait.eeg.models.controls:WithoutBand",
    "no_gamma": "neurotrait.eeg.models.controls:WithoutBand",
}
"""The same for the models that run only if `--control` names them."""
