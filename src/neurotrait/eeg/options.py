"""The options of the commands that study an EEG cohort. Their docstrings explain them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from neurotrait.eeg.models import CONTROLS
from neurotrait.errors import InputError, check_range, listing, shorten
from neurotrait.options import Between, Options, Seed
from neurotrait.study.options import RunOptions, SampleOptions, StudyOptions

# The paper's recipe.
EPOCHS = 35
BATCH_SIZE = 64
LEARNING_RATE = 0.000625
WEIGHT_DECAY = 0.0
DROPOUT = 0.5
VALIDATION_SHARE = 0.15

Epochs = Annotated[int, Between(1, 10_000)]
BatchSize = Annotated[int, Between(1, 4_096)]
TrainSize = Annotated[int, Between(2, 10**6)] | None
_MOST_TRIALS = 10_000


@dataclass(frozen=True, kw_only=True)
class Training(Options):
    """How one network is trained. The defaults are the paper's recipe."""

    model: str = "shallow"
    epochs: Epochs = EPOCHS
    batch_size: BatchSize = BATCH_SIZE
    learning_rate: Annotated[float, Between(1e-9, 1)] = LEARNING_RATE
    weight_decay: Annotated[float, Between(0, 10)] = WEIGHT_DECAY
    dropout: Annotated[float, Between(0, 0.95)] = DROPOUT
    augment: bool = False
    precision: Literal["float32", "bfloat16"] = "float32"


@dataclass(frozen=True, kw_only=True)
class EegStudyOptions(StudyOptions, Training):
    """The options of `eeg study`."""

    seeds: Annotated[int, Between(1, 1_000)]
    train_size: TrainSize
    control: tuple[str, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        names = tuple(dict.fromkeys(name.casefold().replace("-", "_") for name in self.control))
        for name in names:
            if name not in CONTROLS:
                choices = listing(CONTROLS, len(CONTROLS)).replace("_", "-")
                raise InputError(f"--control {shorten(name)}: give one of {choices}.")
        object.__setattr__(self, "control", names)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(SampleOptions, RunOptions):
    """The options of `eeg search`."""

    blocks: str | None = "none"
    """A search makes no test, so it has no use for blocks."""
    model: tuple[str, ...]
    trials: int
    epochs: Epochs
    batch_size: BatchSize
    train_size: TrainSize
    seed: Seed
    out: Path
    overwrite: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.model:
            raise InputError("--model is empty. Name a network to try, such as shallow.")
        check_range("--trials", self.trials, len(set(self.model)), _MOST_TRIALS)
