import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scatflow.core.errors import ScatflowError
from scatflow.mesh.footprint import Footprint
from scatflow.mesh.sky import directions, to_cartesian, to_sky

SQUARE_DEGREES = 4 * np.pi * np.degrees(1) ** 2


def circle(number, ra, dec, radius, weight=1):
    x, y, z = directions(ra, dec)
    cm = 1 - np.cos(np.radians(radius))
    return f"polygon {number} ( 1 caps, {weight} weight, 0 str):\n {x} {y} {z} {cm}\n"


@given(st.floats(0, 359.9), st.floats(-89, 89), st.floats(0.001, 5), st.floats(0.1, 0.9))
def test_sky_coordinates_come_back(ra, dec, z, omega_m):
    sky = np.array([[ra, dec, z]])
    np.testing.assert_allclose(to_sky(to_cartesian(sky, omega_m), omega_m), sky, atol=1e-8)


def test_a_box_across_zero_is_the_same_either_way():
    box = Footprint((-25, 28), (-6, 36))
    assert box == Footprint((335, 28), (-6, 36))
    inside = box.contains(np.array([-10, 350, 10, 30, 180, 10]), np.array([0, 0, 0, 0, 0, 40]))
    assert inside.tolist() == [True, True, True, False, False, False]


def test_draws_are_uniform_in_area():
    octant = Footprint((315, 45), (0, 90))
    ra, dec = octant.draw(40_000, np.random.default_rng(0)).T
    assert octant.f_sky == pytest.approx(1 / 8)
    assert octant.contains(ra, dec).all()
    assert np.mean(dec < 30) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("bounds", [{"ra": (10, 10)}, {"dec": (20, 10)}, {"dec": (0, 100)}])
def test_impossible_boxes_are_refused(bounds):
    with pytest.raises(ScatflowError, match="range"):
        Footprint(**bounds)


def test_a_mangle_window_with_a_hole(tmp_path):
    pytest.importorskip("pymangle")
    window, veto = tmp_path / "window é.ply", tmp_path / "veto.ply"
    window.write_text("2 polygons\n" + circle(0, 2.0, 70.0, 6) + circle(1, 90.0, 0.0, 3, weight=0))
    veto.write_text("1 polygons\n" + circle(0, 2.0, 70.0, 2, weight=0))
    footprint = Footprint(window=window, vetoes=[veto])
    points = footprint.draw(2000, np.random.default_rng(0))
    angles = np.degrees(np.arccos(directions(*points.T) @ directions(2.0, 70.0)))
    assert 2 < angles.min() < 2.1
    assert 5.9 < angles.max() < 6
    ring = (np.cos(np.radians(2)) - np.cos(np.radians(6))) / 2
    assert footprint.f_sky == pytest.approx(ring, rel=3e-3)
    with pytest.raises(ScatflowError, match="empty"):
        Footprint((100, 120), window=window).lattice()


@pytest.mark.parametrize("text", ["ra,dec\n1,2\n", "2 polygons\n" + circle(0, 0.0, 0.0, 1)])
def test_a_damaged_mask_is_named(tmp_path, text):
    pytest.importorskip("pymangle")
    (tmp_path / "mask.ply").write_text(text)
    with pytest.raises(ScatflowError, match=r"mask\.ply"):
        Footprint(window=tmp_path / "mask.ply").lattice()


def test_a_healpix_window(tmp_path):
    import healpy

    pixels = np.full(healpy.nside2npix(16), healpy.UNSEEN)
    pixels[healpy.query_disc(16, directions(355.0, -20.0), 0.3)] = 0.9
    healpy.write_map(tmp_path / "ring.fits", pixels, dtype=float)
    footprint = Footprint(window=tmp_path / "ring.fits")
    assert footprint.f_sky == pytest.approx(np.mean(pixels > 0), rel=3e-3)
    assert footprint.contains(np.array([-5, 100]), np.array([-20, -20])).tolist() == [True, False]

    healpy.write_map(tmp_path / "galactic.fits", pixels, coord="G", dtype=float)
    with pytest.raises(ScatflowError, match="equatorial"):
        Footprint(window=tmp_path / "galactic.fits").lattice()


def test_the_sdss_masks_have_the_areas_that_they_state(data):
    pytest.importorskip("pymangle")
    window, holes = (data / f"survey/{name}.dr6safe0.slice.ply" for name in ("window", "mask"))

    def observed_area(path):
        stated = re.findall(r"([\d.]+) weight, \d+ pixel, ([\d.]+) str", path.read_text())
        return sum(float(area) for weight, area in stated if float(weight)) / (4 * np.pi)

    assert Footprint(window=window).f_sky == pytest.approx(observed_area(window), rel=3e-3)
    remaining = observed_area(window) - observed_area(holes)
    assert Footprint(window=window, vetoes=[holes]).f_sky == pytest.approx(remaining, rel=3e-3)
    assert remaining * SQUARE_DEGREES == pytest.approx(181.2, abs=0.1)
