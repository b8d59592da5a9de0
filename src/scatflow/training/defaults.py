"""Settings that follow the size of the training set, where the user left them unset."""

from dataclasses import replace

import numpy as np

from scatflow.core.table import SummaryTable
from scatflow.models.config import FlowConfig
from scatflow.training.config import TrainerConfig

# Each is interpolated in the logarithm of the size, and constant beyond the ends.
ROWS = (500, 1500, 8000, 100_000)
BATCH_SIZES = (64, 128, 256, 512)
STEPS = (400, 500, 2500, 6000)
# A flow memorises simulations, the sooner the more parameters each has.
SIMULATIONS_PER_PARAMETER = (25, 250, 1500, 20_000)
DROPOUTS = (0.3, 0.3, 0.0, 0.0)
WEIGHT_DECAYS = (5.0, 1.2, 0.1, 0.02)
DETECTOR_SHARE = 0.5  # of the steps: its flow starts from residuals that are nearly Gaussian


def sized_settings(
    train: SummaryTable, flow: FlowConfig, trainer: TrainerConfig, detecting: bool
) -> tuple[FlowConfig, TrainerConfig]:
    simulations = train.counts()["simulations"]
    plenty = np.log(simulations / len(train.parameters))
    knots = np.log(SIMULATIONS_PER_PARAMETER)
    if flow.dropout is None:
        flow = replace(flow, dropout=round(float(np.interp(plenty, knots, DROPOUTS)), 3))
    if trainer.weight_decay is None:
        decay = np.exp(np.interp(plenty, knots, np.log(WEIGHT_DECAYS)))
        trainer = replace(trainer, weight_decay=round(float(decay), 3))
    batch_size = np.interp(np.log(len(train)), np.log(ROWS), BATCH_SIZES)
    steps = np.interp(np.log(simulations), np.log(ROWS), STEPS)
    return flow, replace(
        trainer,
        batch_size=trainer.batch_size or round(batch_size),
        steps=trainer.steps or round(steps * (DETECTOR_SHARE if detecting else 1)),
    )
