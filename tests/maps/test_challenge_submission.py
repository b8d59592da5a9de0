import json
import zipfile

import numpy as np
import pytest

from scatflow.core.errors import ScatflowError
from scatflow.formats.submission import write_inference_submission, write_ood_submission


def result(path):
    with zipfile.ZipFile(path) as archive:
        assert archive.namelist() == ["result.json"]
        return json.loads(archive.read("result.json"))


def test_ood_scores_are_one_flat_list(tmp_path):
    write_ood_submission(tmp_path / "new/ood.zip", np.float32([1.5, -2, 3]))
    assert result(tmp_path / "new/ood.zip") == {"ood_scores": [1.5, -2, 3]}


def test_inference_has_a_pair_of_means_and_error_bars_per_map(tmp_path):
    write_inference_submission(tmp_path / "s.zip", [[0.3, 0.8]], [[0.02, 0.03]])
    assert result(tmp_path / "s.zip") == {"means": [[0.3, 0.8]], "errorbars": [[0.02, 0.03]]}


@pytest.mark.parametrize(
    ("write", "arguments", "message"),
    [
        (write_ood_submission, ([1, np.nan],), "not finite for map 1"),
        (write_ood_submission, ([[1, 2]],), "one score per map"),
        (write_ood_submission, ([],), "at least one"),
        (write_inference_submission, (np.ones((3, 5)), np.ones((3, 5))), "Omega_m and S_8"),
        (write_inference_submission, ([[0.3, 0.8]], [[0.1, 0]]), "positive"),
    ],
)
def test_a_bad_submission_leaves_the_old_one(write, arguments, message, tmp_path):
    write_ood_submission(tmp_path / "s.zip", [7])
    with pytest.raises(ScatflowError, match=message):
        write(tmp_path / "s.zip", *arguments)
    assert result(tmp_path / "s.zip") == {"ood_scores": [7]}
