"""Catalogues or maps to a table that other tools can read."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from scatflow.core.errors import first_few, require
from scatflow.core.hashing import digest
from scatflow.core.table import SummaryTable
from scatflow.datasets.filling import fill, source_jobs, source_table
from scatflow.datasets.table.config import TableConfig
from scatflow.store.tables import save_table
from scatflow.workflows.outcome import Outcome, finish, open_run, stored
from scatflow.workflows.settings import SimulateSettings, SummarizeSettings

Seeded = TypeVar("Seeded", SummarizeSettings, SimulateSettings)


def summarize(settings: SummarizeSettings) -> Outcome:
    settings = with_one_seed(settings)
    dataset: Any = settings.dataset
    require(not isinstance(dataset, TableConfig), "dataset=table is summarised already")
    assert settings.summary is not None
    source = dataset.source(settings.summary, settings.device)
    jobs = source_jobs(source)
    inputs = digest([[shard.path.name for _, shard in jobs], source.theta, source.groups])
    with open_run(settings, "summarize") as run:
        if run.is_done_with(inputs):
            return stored(run)
    # The folder is let go meanwhile, so that the other shards can start.
    mine = jobs[settings.shard.index :: settings.shard.count]
    computed = fill(source.summarizer, mine, settings.device, "Summarising")
    with open_run(replace(settings, out=str(run.folder)), "summarize") as run:
        if run.is_done_with(inputs):
            return stored(run)
        if len(mine) < len(jobs) and (waiting := sum(not s.path.exists() for _, s in jobs)):
            note = f"This shard is done. The table is written when the other {waiting} parts are."
            return Outcome(run.folder, {"command": "summarize", "notes": [note]})
        table = _cut(source_table(source, settings.device), settings.summary.j_min)
        save_table(table, run.folder)
        data = {**describe(table), "columns": len(table.columns), "computed_rows": computed}
        return finish(run, {"data": data, "notes": _notes(table)}, figures=False)


def with_one_seed(settings: Seeded) -> Seeded:
    """With nothing to train, `seed` can only mean the dataset's."""
    dataset: Any = settings.dataset
    if not settings.seed or isinstance(dataset, TableConfig):
        return settings
    require(dataset.seed in (0, settings.seed), "seed and dataset.seed differ; give one of them")
    return replace(settings, seed=0, dataset=replace(dataset, seed=settings.seed))


def describe(table: SummaryTable) -> dict[str, int]:
    return {"rows": len(table), "simulations": len(np.unique(table.groups))}


def _cut(table: SummaryTable, j_min: float) -> SummaryTable:
    if not j_min:
        return table
    return table.select_columns([i for i, c in enumerate(table.columns) if c.survives(j_min)])


def _notes(table: SummaryTable) -> list[str]:
    notes = list(table.provenance.get("notes", []))
    if broken := np.flatnonzero(~np.isfinite(table.x).all(1)).tolist():
        notes.append(f"{len(broken)} rows hold NaN or infinity: {first_few(broken)}.")
    return notes
