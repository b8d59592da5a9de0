"""Writing the built-in mocks as files, for other tools or for `summarize`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scatflow.core.files import write_text, written_aside
from scatflow.core.hashing import digest
from scatflow.core.progress import progress_bar
from scatflow.datasets.maps.config import LensingConfig
from scatflow.datasets.parallel import each_result
from scatflow.datasets.source import Source, Unit
from scatflow.formats.catalogs import write_catalog
from scatflow.summaries.catalogs.config import CatalogSummaryConfig
from scatflow.summaries.maps.config import MapSummaryConfig
from scatflow.workflows.outcome import Outcome, finish, open_run, stored
from scatflow.workflows.settings import SimulateSettings
from scatflow.workflows.summarize import with_one_seed

PARAMETERS = "params.csv"
# A source needs a summary to describe its geometry. These fit any, and are never computed.
ANY_CATALOGUE = CatalogSummaryConfig(statistics=["multipoles"], k_max=0.2)
ANY_MAP = MapSummaryConfig(statistics=["spectrum"], bins=1)


def simulate(settings: SimulateSettings) -> Outcome:
    """Catalogues go one to an HDF5 file. Maps, with their noise, go in `.npy` stacks."""
    settings = with_one_seed(settings)
    dataset: Any = settings.dataset
    of_maps = isinstance(dataset, LensingConfig)
    source = dataset.source(ANY_MAP if of_maps else ANY_CATALOGUE, "cpu")
    inputs = digest([unit.fingerprint() for unit in source.units])
    with open_run(settings, "simulate") as run:
        if run.is_done_with(inputs):
            return stored(run)
    jobs = [
        (unit, [run.folder.absolute() / name for name in _file_names(index, len(unit), of_maps)])
        for index, unit in enumerate(source.units)
    ]
    mine = jobs[settings.shard.index :: settings.shard.count]
    missing = [job for job in mine if not _is_written(job)]
    with progress_bar("Simulating", len(mine), "part", len(mine) - len(missing)) as bar:
        for _ in each_result(partial(_write, of_maps), missing, "cpu"):
            bar.update()
    with open_run(replace(settings, out=str(run.folder)), "simulate") as run:
        if run.is_done_with(inputs):
            return stored(run)
        if waiting := sum(not _is_written(job) for job in jobs):
            note = (
                f"This shard is done. {PARAMETERS} is written when the other {waiting} parts are."
            )
            return Outcome(run.folder, {"command": "simulate", "notes": [note]})
        _write_parameters(source, None if of_maps else jobs, run.folder)
        data = {"rows": len(source.groups), "simulations": len(np.unique(source.groups))}
        return finish(run, {"data": data, "notes": source.provenance["notes"]}, figures=False)


def _file_names(index: int, rows: int, of_maps: bool) -> list[str]:
    if of_maps:
        return [f"maps_{index:05}.npy"]
    return [f"mock_{index:05}_{draw:03}.hdf5" for draw in range(rows)]


def _is_written(job: tuple[Unit, list[Path]]) -> bool:
    return all(path.exists() for path in job[1])


def _write(of_maps: bool, job: tuple[Unit, list[Path]]) -> None:
    unit, paths = job
    if of_maps:
        with written_aside(paths[0]) as aside:
            np.save(aside, np.stack([item.values for item in unit.load()]))
    else:
        for path, catalog in zip(paths, unit.load(), strict=True):
            write_catalog(path, catalog)


def _write_parameters(
    source: Source, jobs: list[tuple[Unit, list[Path]]] | None, folder: Path
) -> None:
    frame = pd.DataFrame(source.theta, columns=source.parameters)
    frame.insert(0, "group", source.groups)
    if jobs:
        frame.insert(0, "file", [path.name for _, paths in jobs for path in paths])
    write_text(folder / PARAMETERS, frame.to_csv(index=False))
