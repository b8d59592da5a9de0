import shutil

import numpy as np
import pytest
from problems import NO_CHECKS, SMALL_FLOW, as_dataset, noisy_copies, quickly, unit_prior
from scipy.stats import norm

import scatflow as sf

CHECKS = sf.DiagnosticsConfig(figures=False, draws=100)


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    dataset = as_dataset(tmp_path_factory.mktemp("rows"), *noisy_copies(1500))
    return quickly(dataset=dataset, prior=unit_prior())


@pytest.fixture(scope="module")
def search(tmp_path_factory, arguments):
    """Two sound runs, and one that has learned nothing."""
    folder = tmp_path_factory.mktemp("search")
    for seed in (0, 1):
        sf.train(seed=seed, out=folder / f"good{seed}", **arguments)
    idle = {
        "flow": sf.FlowConfig(**vars(SMALL_FLOW) | {"gaussian_start": False, "transforms": 1}),
        "trainer": sf.TrainerConfig(learning_rate=1e-9, steps=1),
    }
    sf.train(out=folder / "bad", **arguments | idle)
    return folder


def test_stacking_gives_a_bad_member_almost_no_weight(search, tmp_path):
    section = sf.ensemble(runs=search, diagnostics=CHECKS, out=tmp_path / "best").report["ensemble"]
    *_, last = section["leaderboard"]
    assert last["run"] == "bad" and last["weight"] < 0.03
    assert last["settings"]["flow.gaussian_start"] is False
    scores = {name: entry["log_prob"] for name, entry in section["comparison"].items()}
    assert section["compared_on"] == "test" and scores["stacked"] > scores["uniform"] + 0.2


def test_a_uniform_ensemble_is_a_true_mixture(search, tmp_path):
    best = sf.ensemble(runs=search, weights="uniform", diagnostics=NO_CHECKS, out=tmp_path / "best")
    model, x = sf.load(best), [0.05, 0.6]
    # Cells narrow towards the bounds, where the untrained member piles up its mass.
    edges = norm.cdf(np.linspace(-4.75, 4.75, 301))
    side, areas = (edges[1:] + edges[:-1]) / 2, np.outer(*[np.diff(edges)] * 2).ravel()
    grid = np.dstack(np.meshgrid(side, side, indexing="ij")).reshape(-1, 2)
    density = np.exp(model.log_prob(grid, x))
    members = [np.exp(sf.load(run).log_prob(grid, x)) for run in search.iterdir()]
    np.testing.assert_allclose(density, np.mean(members, axis=0), rtol=1e-5)
    assert density @ areas == pytest.approx(1, abs=0.01)
    draws = model.sample(x, 100_001, seed=0)[0]
    assert len(draws) == 100_001
    expected = (density * areas).reshape(10, 30, 10, 30).sum((1, 3))
    for part in np.array_split(draws, 2):  # each half holds every member
        found = np.histogram2d(*part.T, bins=edges[::30])[0] / len(part)
        np.testing.assert_allclose(found, expected, atol=0.008)


def test_it_outlives_its_sweep_and_its_place(search, tmp_path):
    copy = shutil.copytree(search, tmp_path / "search")
    best = sf.ensemble(runs=copy, top=2, diagnostics=CHECKS, out=tmp_path / "best")
    shutil.rmtree(copy)
    moved = best.folder.rename(tmp_path / "moved")
    again = sf.evaluate(model=moved, diagnostics=CHECKS, out=tmp_path / "again")
    assert again.report["sbc"]["gain"] == pytest.approx(best.report["sbc"]["gain"])
    assert len(sf.load(moved).posterior.members) == 2


def test_a_trial_without_diagnostics_can_be_evaluated(search, tmp_path):
    report = sf.evaluate(model=search / "bad", diagnostics=CHECKS, out=tmp_path / "bad").report
    assert report["sbc"]["rows"] == 150 and report["sbc"]["gain"] < 0.2


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"split": sf.SplitConfig(seed=1)}, "split"),
        ({"prior": sf.PriorConfig()}, "prior"),
        ({"drop_columns": ["x1"]}, "columns"),
        ({"task": "ood"}, "task"),
    ],
)
def test_unlike_members_are_refused(search, arguments, tmp_path, change, named):
    shutil.copytree(search / "good0", tmp_path / "runs/first")
    sf.train(out=tmp_path / "runs/second", **arguments | change)
    with pytest.raises(sf.ScatflowError, match=f"differ in their {named},"):
        sf.ensemble(runs=tmp_path / "runs", out=tmp_path / "best")
