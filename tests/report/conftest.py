import numpy as np
import pytest

import scatflow as sf

QUICK = {"diagnostics": sf.DiagnosticsConfig(sbc=False, ood=False, figures=False), "device": "cpu"}
NOISE = 0.02


@pytest.fixture(scope="package")
def simulate_rows():
    """Eight columns: the first four measure one parameter, the last four the other."""

    def simulate(theta, seed=0):
        x = np.repeat(np.atleast_2d(theta)[:, :2], 4, axis=1)
        return np.random.default_rng(seed).normal(x, NOISE)

    return simulate


@pytest.fixture(scope="package")
def table_run(tmp_path_factory, simulate_rows):
    """Two flows over two parameters and a constant, whose name a spreadsheet would run."""
    folder = tmp_path_factory.mktemp("table")
    theta = np.random.default_rng(1).uniform([0.1, 0.6, 1], [0.5, 1.0, 1], (1500, 3))
    np.save(folder / "x.npy", simulate_rows(theta, 2))
    np.savetxt(folder / "theta.csv", theta, delimiter=",", header="Omega_m,S_8,=2*w", comments="")
    return sf.train(
        dataset=sf.TableConfig(x=str(folder / "x.npy"), theta=str(folder / "theta.csv")),
        prior=sf.PriorConfig([0.1, 0.6, -np.inf], [0.5, 1.0, np.inf]),
        flow=sf.FlowConfig(kind="maf", transforms=2, hidden=16, members=2),
        trainer=sf.TrainerConfig(max_epochs=4),
        out=str(folder / "run"),
        **QUICK,
    ).folder


@pytest.fixture(scope="package")
def map_run(tmp_path_factory):
    """A detector of white-noise maps, whose one parameter is their amplitude."""
    folder, rng = tmp_path_factory.mktemp("maps"), np.random.default_rng(3)
    amplitude = rng.uniform(1, 2, 400)
    np.save(folder / "maps.npy", amplitude[:, None, None] * rng.normal(size=(400, 16, 16)))
    np.save(folder / "theta.npy", amplitude[:, None])
    return sf.train(
        dataset=sf.MapsConfig(x=str(folder / "maps.npy"), theta=str(folder / "theta.npy")),
        summary=sf.MapSummaryConfig(statistics=["wst2d", "spectrum"], J=2, L=4, bins=3),
        task="ood",
        trainer=sf.TrainerConfig(max_epochs=2),
        out=str(folder / "run"),
        **QUICK,
    ).folder
