import numpy as np
import pytest
from problems import NO_CHECKS, PER_OCTAVE, quickly, scale_table

import scatflow as sf
from scatflow.evaluation.verdict import explain

CHECKS = sf.DiagnosticsConfig(figures=False)


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    """2,000 rows calibrate, and 2,000 check."""
    folder = tmp_path_factory.mktemp("detect")
    return quickly(
        dataset=sf.TableConfig(scale_table(folder / "train", 5000, 0)),
        outliers=scale_table(folder / "outliers", 300, 1, small_scale_bias=0.7),
        split=sf.SplitConfig(0.4, 0.4),
        task="ood",
        diagnostics=CHECKS,
    )


@pytest.fixture(scope="module", params=["combined", "paper"])
def run(request, tmp_path_factory, arguments):
    out = tmp_path_factory.mktemp("runs") / "first"
    options = {"detector": sf.DetectorConfig(request.param), "trainer": sf.TrainerConfig(steps=200)}
    return sf.train(out=out, **arguments | options)


def test_p_values_are_calibrated_and_outliers_found(run):
    section = run.report["ood"]
    assert section["rows"] == 2000 and section["smallest_p_value"] == 1 / 2001
    assert 0.03 < section["false_alarms"] < 0.07
    (found,) = section["outliers"].values()
    assert 0.4 < found["interval"][0] < found["partial_auc"] < found["interval"][1]
    assert max(section["normalised_rmse"].values()) < 0.3


def test_a_score_depends_on_its_own_row_alone(run, arguments):
    model, x = sf.load(run), sf.load_table(arguments["outliers"]).x[:20]
    np.testing.assert_allclose(model.score(x), [model.score(row)[0] for row in x], rtol=1e-6)
    assert np.isfinite(model.score(x * 1e30)).all()


def test_inliers_passed_as_outliers_score_at_chance(run, tmp_path):
    same = scale_table(tmp_path / "same", 2000, 2)
    checked = sf.evaluate(model=run.folder, outliers=same, diagnostics=CHECKS, out=tmp_path / "out")
    assert checked.report["ood"]["partial_auc"] < 0.03


def test_detectors_can_be_ensembled_and_explain_a_fault(arguments, tmp_path):
    for seed in (0, 1):
        sf.train(seed=seed, out=tmp_path / f"runs/{seed}", **arguments | {"diagnostics": NO_CHECKS})
    best = sf.ensemble(runs=tmp_path / "runs", diagnostics=CHECKS, out=tmp_path / "best")
    assert 0.03 < best.report["ood"]["false_alarms"] < 0.07
    assert best.report["ood"]["partial_auc"] > 0.8
    model, row = sf.load(best), sf.load_table(arguments["dataset"].x).x[0]
    row[:PER_OCTAVE] += 0.6 * np.resize([1, 1, -1, -1], PER_OCTAVE)
    assert len(model.detector.scorers) == 2 and model.p_value(row) < 0.01
    assert explain(model, row)["worst_band"] == "scale j = 0"
