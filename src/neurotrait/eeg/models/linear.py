"""Linear models of simple features, fitted to each network's training and validation people."""

from neurotrait.eeg.features.by_window import BandPower, LogCovariance
from neurotrait.eeg.features.windows import StoredWindows
from neurotrait.study.feature_model import LinearModel


class BandPowerModel(LinearModel[StoredWindows]):
    """What the power of each channel in each band gives away."""

    title = "Band power"
    features = BandPower()


class CovarianceModel(LinearModel[StoredWindows]):
    """What the covariance of the channels gives away, whatever the order of the samples."""

    title = "Matrix logarithm of the covariance"
    features = LogCovariance()
