"""Running the diagnostics on a saved model."""

from dataclasses import replace
from pathlib import Path

from scatflow.core.errors import first_few, require
from scatflow.core.hashing import digest, file_digest
from scatflow.evaluation.config import DiagnosticsConfig
from scatflow.evaluation.saved import ARRAYS, load
from scatflow.store.runs import Run
from scatflow.store.tables import is_table, load_table
from scatflow.training.data import TrainingData
from scatflow.workflows.inputs import (
    gather_checks,
    labelled_rows,
    stored_table,
    training_data,
    training_table,
)
from scatflow.workflows.outcome import Outcome, finish, open_run, stored, training_settings
from scatflow.workflows.settings import EvaluateSettings, Settings, TrainSettings
from scatflow.workflows.train import HELD_OUT, model_report


def evaluate(settings: EvaluateSettings) -> Outcome:
    folder = Path(settings.model or "").expanduser()
    model, source = load(folder, settings.device), Run.open(folder)
    trained = checked_as(source, settings, settings.diagnostics)
    if settings.inliers or settings.outliers:
        trained = replace(trained, inliers=settings.inliers, outliers=settings.outliers)
    with open_run(settings, "evaluate") as run:
        notes: list[str] = []
        origin = "test" if trained.split.test else "validation"
        if settings.table:
            held_out, notes = labelled_rows(model, stored_table(settings.table), settings.table)
            origin = "table"
        elif is_table(folder / HELD_OUT):
            held_out = load_table(folder / HELD_OUT)
        else:
            held_out = data_of(source, trained).held_out
        checks, dropped = gather_checks(
            trained, model, held_out, settings.randoms, distort=not settings.table
        )
        if run.is_done_with(digest([file_digest(folder / ARRAYS), checks.fingerprint()])):
            return stored(run)
        report = model_report(model, [*held_out.provenance.get("notes", []), *notes, *dropped])
        report["data"] = {**held_out.counts(), "columns": len(model.kept), "held_out": origin}
        return finish(run, report | checks.run_all(model), settings.diagnostics.figures)


def checked_as(source: Run, settings: Settings, diagnostics: DiagnosticsConfig) -> TrainSettings:
    """How `source` was trained, with new diagnostics. Its test sets stay, unless replaced."""
    trained = training_settings(source.record.get("trained_with") or source.config)
    if not diagnostics.has_challenge:
        kept = ("builtin_sets", "builtin_simulations", "test_sets")
        diagnostics = replace(diagnostics, **{k: getattr(trained.diagnostics, k) for k in kept})
    return replace(trained, diagnostics=diagnostics, seed=settings.seed, device=settings.device)


def data_of(source: Run, trained: TrainSettings) -> TrainingData:
    """The very rows that `source` was trained on."""
    data = training_data(trained, training_table(trained))
    changed = [key for key, value in data.hashes.items() if source.record["hashes"][key] != value]
    require(
        not changed,
        f"the input files have changed since {source.folder} was trained ({first_few(changed)})",
    )
    return data
