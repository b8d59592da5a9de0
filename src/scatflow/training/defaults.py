"""Settings that follow the size of the training set, where the user left them unset."""

from dataclasses import replace

import numpy as np

from scatflow.core.table import SummaryTable
from scatflow.models.config import FlowConfig
from scatflow.training.config import TrainerConfig

# Each is interpolated in the logarithm of the size, and constant beyond the ends.
SIZES = (500, 1500, 8000, 100_000)
BATCH_SIZES = (64, 128, 256, 512)
STEPS = (1000, 1500, 2500, 8000)
DROPOUTS = (0.2, 0.2, 0.0, 0.0)
WEIGHT_DECAYS = (0.5, 0.5, 0.1, 0.02)
DETECTOR_SHARE = 0.3  # of the steps: its flow starts from residuals that are nearly Gaussian


def sized_settings(
    train: SummaryTable, flow: FlowConfig, trainer: TrainerConfig, detecting: bool
) -> tuple[FlowConfig, TrainerConfig]:
    # Rows of one simulation are worth more than one row, and less than independent ones.
    effective = np.sqrt(len(train) * train.counts()["simulations"])

    def at(size: float, values: tuple[float, ...]) -> float:
        return float(np.interp(np.log(size), np.log(SIZES), values))

    if flow.dropout is None:
        flow = replace(flow, dropout=round(at(effective, DROPOUTS), 3))
    if trainer.weight_decay is None:
        trainer = replace(trainer, weight_decay=round(at(effective, WEIGHT_DECAYS), 3))
    steps = at(effective, STEPS) * (DETECTOR_SHARE if detecting else 1)
    return flow, replace(
        trainer,
        batch_size=trainer.batch_size or round(at(len(train), BATCH_SIZES)),
        steps=trainer.steps or round(steps),
    )
