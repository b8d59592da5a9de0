"""Catalogues or maps to a table that other tools can read."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from scatflow.core.errors import first_few, require
from scatflow.core.hashing import digest
from scatflow.core.table import SummaryTable
from scatflow.datasets.filling import fill, source_jobs, source_table
from scatflow.datasets.table.config import TableConfig
from scatflow.store.runs import Run
from scatflow.store.tables import save_table
from scatflow.workflows.outcome import Outcome, finish, open_run, stored
from scatflow.workflows.settings import SimulateSettings, SummarizeSettings
from scatflow.workflows.tables import dataset_table

Seeded = TypeVar("Seeded", SummarizeSettings, SimulateSettings)


def summarize(settings: SummarizeSettings) -> Outcome:
    settings = with_one_seed(settings)
    dataset: Any = settings.dataset
    if isinstance(dataset, TableConfig):
        return _pack(settings, dataset_table(dataset, None, settings.device))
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
        return _save(run, table, computed_rows=computed)


def with_one_seed(settings: Seeded) -> Seeded:
    """With nothing to train, `seed` can only mean the dataset's."""
    dataset: Any = settings.dataset
    if not settings.seed or isinstance(dataset, TableConfig):
        return settings
    require(dataset.seed in (0, settings.seed), "seed and dataset.seed differ; give one of them")
    return replace(settings, seed=0, dataset=replace(dataset, seed=settings.seed))


def _pack(settings: SummarizeSettings, table: SummaryTable) -> Outcome:
    """A user's own files as one labelled table, to serve as a test set."""
    with open_run(settings, "summarize") as run:
        done = run.is_done_with(digest([table.x, table.theta, table.groups, table.columns]))
        return stored(run) if done else _save(run, table)


def _save(run: Run, table: SummaryTable, **counts: int) -> Outcome:
    save_table(table, run.folder)
    data = {**table.counts(), "columns": len(table.columns), **counts}
    return finish(run, {"data": data, "notes": _notes(table)}, figures=False)


def _cut(table: SummaryTable, j_min: float) -> SummaryTable:
    if not j_min:
        return table
    return table.select_columns([i for i, c in enumerate(table.columns) if c.survives(j_min)])


def _notes(table: SummaryTable) -> list[str]:
    notes = list(table.provenance.get("notes", []))
    if broken := np.flatnonzero(~np.isfinite(table.x).all(1)).tolist():
        notes.append(f"{len(broken)} rows hold NaN or infinity: {first_few(broken)}.")
    return notes
