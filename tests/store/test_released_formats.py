"""Files as each format version wrote them. They are never regenerated: every release opens them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import scatflow as sf

STORED = Path(__file__).with_name("format1")


@pytest.fixture(scope="module")
def expected():
    return json.loads((STORED / "expected.json").read_text())


def test_the_table_and_its_recipe(expected):
    table = sf.load_table(STORED / "table")
    assert table.parameters == ("amplitude", "offset") and table.counts()["simulations"] == 120
    assert [column.name for column in table.columns] == expected["columns"]
    rows = sf.load(STORED / "posterior").summarize(np.array(expected["maps"]))
    np.testing.assert_allclose(rows, table.x[: len(rows)], rtol=2e-4, atol=1e-6)


@pytest.mark.parametrize("name", ["posterior", "combined", "paper"])
def test_models_give_the_numbers_that_they_gave(expected, name):
    model, table = sf.load(STORED / name), sf.load_table(STORED / "table").rows(np.arange(5))
    np.testing.assert_allclose(model.score(table), expected[name]["score"], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(model.p_value(table), expected[name]["p_value"])
    if name == "posterior":
        found = model.log_prob(table.theta, table)
        np.testing.assert_allclose(found, expected[name]["log_prob"], atol=1e-4)


def test_a_stored_run_can_be_evaluated(expected, tmp_path):
    checks = sf.DiagnosticsConfig(figures=False, draws=50)
    report = sf.evaluate(
        model=STORED / "posterior", diagnostics=checks, out=tmp_path / "out"
    ).report
    assert report["sbc"]["log_prob"] == pytest.approx(expected["held_out_log_prob"], abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "format 2.*upgrade"),
        ('"CombinedScorer"', '"os.system"', "damaged"),
    ],
)
def test_later_formats_and_names_of_code_are_refused(tmp_path, old, new, message):
    index = shutil.copytree(STORED / "posterior", tmp_path / "model") / "model.json"
    index.write_text(index.read_text().replace(old, new))
    with pytest.raises(sf.ScatflowError, match=message):
        sf.load(index.parent)
