import struct

import numpy as np
import pandas as pd
import pytest

from scatflow.core.errors import ScatflowError
from scatflow.formats.halos import read_halos

ROCKSTAR = """\
#ID Mvir Rvir Rs X Y Z VX VY VZ{pid}
#a = 0.500000
#Box size: 100.000000 Mpc/h
0 1e14 1000 200 0.2 50 50 1 2 3{0}
1 1e12 200 20 99.9 50 50 4 5 6{1}
2 1e13 500 50 1.5 50 50 7 8 9{2}
"""


def write_group_tab(path, mass, positions, velocities, files):
    n = len(mass)
    blocks = [np.zeros(2 * n), mass, positions, velocities, np.zeros(12 * n)]
    body = b"".join(np.asarray(block, "<f4").tobytes() for block in blocks)
    path.write_bytes(struct.pack("<iiiQI", n, 3, 0, 0, files) + body)


def test_subhalos_go_by_parent_id_or_else_by_radius(tmp_path):
    path = tmp_path / "out_0.list"
    path.write_text(ROCKSTAR.format("", "", "", pid=""))
    halos = read_halos(path)
    assert (halos.box, halos.redshift) == (100, 1)
    assert halos.mass.tolist() == [1e14, 1e13]
    assert halos.concentration.tolist() == [5, 10]
    assert halos.velocities.tolist() == [[1, 2, 3], [7, 8, 9]]
    path.write_text(ROCKSTAR.format(" -1", " -1", " 0", pid=" PID"))
    assert read_halos(path).mass.tolist() == [1e14, 1e12]
    with pytest.raises(ScatflowError, match="has box 100"):
        read_halos(path, box=1000)
    path.write_text(ROCKSTAR.format("", "", "", pid="").replace("Mvir", "M200c"))
    with pytest.raises(ScatflowError, match="no column mvir"):
        read_halos(path)


def test_group_tab_pieces_are_joined_and_converted(tmp_path):
    first, second = tmp_path / "group_tab_003.0", tmp_path / "group_tab_003.1"
    write_group_tab(first, [1e4, 2e3], [[1e3, 2e3, 3e3], [9e5, 0, 0]], [[10, 20, 30], [0] * 3], 2)
    write_group_tab(second, [5e2], [[5e3] * 3], [[-2] * 3], 2)
    for path in (tmp_path, second):
        halos = read_halos(path, 1000, 0.5)
        assert halos.mass.tolist() == [1e14, 2e13, 5e12]
        assert halos.positions.tolist() == [[1, 2, 3], [900, 0, 0], [5, 5, 5]]
        assert halos.velocities.tolist() == [[15, 30, 45], [0, 0, 0], [-3, -3, -3]]
    with pytest.raises(ScatflowError, match="does not state its redshift"):
        read_halos(tmp_path, 1000)
    second.write_bytes(second.read_bytes()[:-4])
    with pytest.raises(ScatflowError, match="size of its 1 groups"):
        read_halos(tmp_path, 1000, 0.5)
    second.unlink()
    with pytest.raises(ScatflowError, match="one of 2 files"):
        read_halos(tmp_path, 1000, 0.5)


def test_plain_arrays_and_named_columns_agree(tmp_path):
    rows = np.random.default_rng(0).uniform(1, 99, (20, 8)) * [1, 1, 1, 1, 1, 1, 1e12, 1]
    np.save(tmp_path / "plain.npy", rows)
    names = ["x", "y", "z", "vx", "vy", "vz", "Mvir", "concentration"]
    pd.DataFrame(rows, columns=names)[names[::-1]].to_csv(tmp_path / "named.csv", index=False)
    for name in ("plain.npy", "named.csv"):
        h = read_halos(tmp_path / name, 100, 0)
        assert np.allclose(
            np.column_stack([h.positions, h.velocities, h.mass, h.concentration]), rows
        )


@pytest.mark.parametrize(
    ("factor", "message"),
    [
        ([1e3, 1, 1, 1, 1, 1, 1e12], "are they in Mpc/h"),
        ([1, 1, 1, 1, 1, 1, 1], "masses must be in Msun/h"),
        ([1, 1, 1, np.nan, 1, 1, 1e12], "20 values of velocities"),
        ([1, 1, 1, 1e12], "has 4 columns"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, factor, message):
    np.save(tmp_path / "h.npy", np.random.default_rng(0).uniform(1, 99, (20, len(factor))) * factor)
    with pytest.raises(ScatflowError, match=message):
        read_halos(tmp_path / "h.npy", 100, 0)


def test_real_rockstar_takes_the_virial_mass_by_name(data):
    path = data / "halo-formats" / "out_600.list"
    halos, rows = read_halos(path), np.loadtxt(path)
    assert (halos.box, halos.redshift) == (60, 0)
    assert halos.mass[0] == rows[0, 20] != rows[0, 2]
    assert np.allclose(halos.positions[0], rows[0, 8:11])


def test_real_consistent_trees_keeps_the_hosts(data):
    path = data / "halo-formats" / "dummy_halocat_0.07812.list"
    halos, rows = read_halos(path), np.loadtxt(path)
    hosts = rows[rows[:, 5] == -1]
    assert len(halos) == len(hosts) < len(rows)
    assert (halos.box, halos.redshift) == pytest.approx((250, 1 / 0.07812 - 1))
    assert np.allclose(halos.mass, hosts[:, 10])
    assert np.allclose(halos.concentration, hosts[:, 11] / hosts[:, 12])


def test_real_compaso_equals_its_makers_table(data):
    pytest.importorskip("abacusnbody")
    from astropy.table import Table

    folder = data / "halo-formats" / "abacus-mini"
    halos = read_halos(folder / "Mini_N64_L32" / "halos" / "z0.000")
    table = Table.read(folder / "ref_data" / "test_halos_clean.asdf")
    table = table[table["N"] > 0]
    assert (halos.box, halos.redshift) == (32, 0)
    assert np.allclose(halos.mass, table["N"] * 1.088239739e10)
    assert np.allclose(halos.positions, table["x_L2com"] + 16)
    assert np.allclose(halos.velocities, table["v_L2com"])
