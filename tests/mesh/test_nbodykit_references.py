import numpy as np
import pytest

from scatflow.core.catalog import Catalog
from scatflow.mesh.fields import BoxFields, SurveyFields
from scatflow.mesh.geometry import Grid, PeriodicBox, Survey
from scatflow.mesh.randoms import sky_fraction, survey_randoms
from scatflow.mesh.sky import comoving_distance
from scatflow.summaries.catalogs.multipoles import Multipoles


def assert_matches(ours, reference, share):
    assert np.abs(ours - reference).max() <= share * np.abs(reference).max()


def catalog(reference, part):
    sky = np.stack([reference[f"{part}_{name}"] for name in ("ra", "dec", "z")], axis=-1)
    weights, nbar = (reference[f"{part}_{name}"].astype(float) for name in ("weight", "nbar"))
    return Catalog(sky=sky.astype(float), weights=weights, nbar=nbar)


def survey_of(reference, **settings):
    center, size = reference["box_center"], reference["box_size"]
    grid = Grid(
        tuple(reference["nmesh"]), tuple(size / reference["nmesh"]), tuple(center - size / 2)
    )
    return Survey(center, size, center, randoms_redshifts=True, **settings), grid


def test_distances(data):
    reference = np.load(data / "reference/nbodykit_fkp.npz")
    assert_matches(comoving_distance(reference["z_table"]), reference["chi_table"], 1e-7)


def test_periodic_box(data):
    reference = np.load(data / "reference/nbodykit_box.npz")
    box = PeriodicBox(600)
    grid = box.grid(np.pi * 32 / 600)
    field = BoxFields(box, grid)(Catalog(positions=reference["pos"]))
    assert_matches(1 + field.values, reference["field"], 1e-5)
    assert_matches(field.shot_noise, reference["shotnoise"], 1e-5)
    multipoles = Multipoles(grid, reference["k_edges"], radial=False)
    np.testing.assert_array_equal(multipoles.modes, reference["modes"])
    for ours, order in zip(multipoles(field), (0, 2, 4), strict=True):
        assert_matches(ours, reference[f"power_{order}"].real, 1e-4)


@pytest.mark.parametrize(("prefix", "fkp"), [("", None), ("wfkp_", 1e4)])
def test_survey(data, prefix, fkp):
    reference = np.load(data / "reference/nbodykit_fkp.npz")
    survey, grid = survey_of(reference, randoms_nbar=True)
    randoms = survey_randoms(survey, catalog(reference, "randoms"))
    field = SurveyFields(randoms, grid, fkp)(catalog(reference, "data"))
    assert_matches(field.values, reference[prefix + "field"], 1e-5)
    assert_matches(field.alpha, reference[prefix + "alpha"], 1e-5)
    assert_matches(field.normalization, reference[prefix + "I"], 1e-5)
    assert_matches(field.shot_noise, reference[prefix + "shotnoise"], 1e-5)

    # nbodykit looks at each cell from half a cell off.
    corner = tuple(reference[f"{axis}_nbodykit"][0] for axis in "xyz")
    multipoles = Multipoles(Grid(grid.shape, grid.cells, corner), reference["k_edges"], radial=True)
    np.testing.assert_array_equal(multipoles.modes, reference["modes"])
    for ours, order in zip(multipoles(field), (0, 2, 4), strict=True):
        assert_matches(ours, reference[f"{prefix}power_{order}"].real, 1e-4)


def test_the_randoms_alone_give_the_area_and_the_normalisation(data):
    reference = np.load(data / "reference/nbodykit_fkp.npz")
    survey, grid = survey_of(reference)
    randoms = catalog(reference, "randoms")
    assert sky_fraction(randoms, survey) == pytest.approx(reference["fsky"], rel=0.03)
    field = SurveyFields(survey_randoms(survey, randoms), grid)(catalog(reference, "data"))
    assert field.normalization == pytest.approx(reference["I"], rel=0.03)
