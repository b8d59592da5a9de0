"""Bad files, kills and crowds, through the command line."""

import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import scatflow as sf
from scatflow.cli.main import main

BOX = ["dataset=catalogs", "dataset.box=100", "summary=multipoles"]


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    """The one line of a refused command, which must leave an earlier table as it was."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    points, maps = rng.uniform(0, 100, (500, 3)), rng.normal(size=(4, 45, 45))
    pd.DataFrame(points, columns=list("xyz")).to_csv("box.csv", index=False)
    pd.DataFrame(points, columns=["x", "y", "mass"]).to_csv("flat.csv", index=False)
    pd.DataFrame(points, columns=list("xyz")).assign(weight=-1).to_csv("owed.csv", index=False)
    pd.DataFrame(columns=list("xyz")).to_csv("empty.csv", index=False)
    sky = pd.DataFrame({"ra": points[:, 0], "dec": points[:, 1] / 2, "z": 300 * points[:, 2]})
    sky.to_csv("cz.csv", index=False)
    sky.assign(z=0.1, dec=95).to_csv("pole.csv", index=False)
    np.save("wide.npy", np.vstack([points, points[:7] + 200]))
    np.save("three.npy", rng.normal(size=(3, 2)))
    np.save("maps.npy", maps)
    np.save("mask.npy", np.ones((32, 32)))
    maps[2, 5, 5] = np.nan
    np.save("holed.npy", maps)
    assert main(["summarize", *BOX, "dataset.files=box.csv", "out=table"]) == 0
    before = {path: path.read_bytes() for path in (tmp_path / "table").iterdir()}

    def run(*words):
        for out in ("table", "new"):
            capsys.readouterr()
            assert main(["summarize", *words, f"out={out}"]) == 1
            (line,) = capsys.readouterr().err.splitlines()
        assert before == {path: path.read_bytes() for path in (tmp_path / "table").iterdir()}
        assert not (tmp_path / "new").exists()
        return line

    return run


SKY = ["dataset=catalogs", "dataset.ra=[0,100]", "dataset.dec=[0,50]"]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([*BOX, "dataset.files=gone.csv"], ["gone.csv"]),
        ([*BOX, "dataset.files=flat.csv"], ["flat.csv", "z"]),
        ([*BOX, "dataset.files=wide.npy"], ["wide.npy", "7"]),
        ([*BOX, "dataset.files=owed.csv"], ["500 negative weights"]),
        ([*BOX, "dataset.files=empty.csv"], ["empty.csv is empty"]),
        ([*BOX, "dataset.files=box.csv", "dataset.theta=three.npy"], ["three.npy", "3 rows"]),
        ([*BOX, "dataset.files=box.csv", "summary.k_max=500"], ["GB"]),
        ([*SKY, "dataset.files=cz.csv"], ["cz in km/s"]),
        ([*SKY, "dataset.files=pole.csv"], ["Dec outside"]),
        (["dataset=maps", "dataset.x=holed.npy"], ["holed.npy", "map 2"]),
        (["dataset=maps", "dataset.x=maps.npy", "dataset.mask=mask.npy"], ["maps.npy", "32"]),
        (["dataset=maps", "dataset.x=maps.npy", "summary.J=6"], ["largest J", "5"]),
    ],
)
def test_bad_input_is_one_line_and_costs_nothing(refusal, words, named):
    line = refusal(*words)
    assert all(part in line for part in named), line


def test_a_killed_job_and_a_crowd_give_the_calm_table(tmp_path):
    words = ["summarize", "dataset.simulations=30", "dataset.box=300", "summary=multipoles"]
    environment = os.environ | {"SCATFLOW_CACHE": str(tmp_path / "cache"), "OMP_NUM_THREADS": "1"}

    def start(name):
        command = [sys.executable, "-m", "scatflow.cli", *words, f"out={tmp_path / name}"]
        return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)

    victim = start("first")
    while not any(tmp_path.glob("cache/summaries/*/[!.]*.npz")):
        assert victim.poll() is None
        time.sleep(0.005)
    victim.kill()
    victim.wait()
    kept = {path: path.stat().st_ino for path in tmp_path.glob("cache/summaries/*/[!.]*.npz")}
    assert len(kept) < 30
    assert [job.wait() for job in [start("first"), start("second")]] == [0, 0]
    assert kept == {path: path.stat().st_ino for path in kept}
    assert main([*words, f"out={tmp_path}/calm"]) == 0
    for name in ("first", "second"):
        np.testing.assert_array_equal(*(sf.load_table(tmp_path / n).x for n in (name, "calm")))
