import pickle

import numpy as np
import pytest
from anpass.potentials import AJ, assert_constants, dense_fit, design, morse, quartic
from matplotlib.figure import Figure

import betahat as bh


def assert_is_dense_refit(field, x, energies, exponents, weights=None):
    constants, errors, rss = dense_fit(x - field.point, energies - field.energy, exponents, weights)
    assert_constants(field.force_constants, constants, exponents)
    np.testing.assert_allclose(field.stderr, errors, rtol=1e-5)
    assert field.rss == pytest.approx(rss, rel=1e-5)


@pytest.mark.parametrize(
    ("m", "groups", "terms", "points"),
    [
        (3, [], 35, 129),
        (3, [[3]], 22, 69),
        (6, [], 210, 1289),
        (6, [[6]], 148, 805),
        (9, [[5, 6, 7], [8], [9]], 235, 1585),
        (15, [range(12, 16)], 2180, 20641),
    ],
)
def test_terms_and_grid_have_the_published_sizes_and_order(m, groups, terms, points):
    exponents = bh.anpass.terms(m, groups)
    x = bh.anpass.grid(exponents)
    assert (exponents.shape, x.shape) == ((m, terms), (points, m))
    for rows in (exponents.T.tolist(), x.tolist()):
        assert rows == sorted(rows)


@pytest.mark.parametrize("groups", [[[4]], [[0]], [[1], [1]], [1, 2], [[1], [2], [3], []]])
def test_bad_groups_are_refused(groups):
    with pytest.raises(bh.InputError, match="group"):
        bh.anpass.terms(3, groups)


@pytest.mark.parametrize(
    ("m", "groups", "step"),
    [
        (1, [], 0.005),
        (3, [[3]], [0.005, 0.01, 0.02]),
        (5, [], 0.005),
        (7, [[4, 5], [6], [7]], 0.005),
    ],
)
def test_a_known_quartic_is_recovered(m, groups, step):
    x, energies, exponents, constants, point = quartic(m, groups, step=step)
    field = bh.anpass.fit(x, energies, exponents)
    assert_constants(field.force_constants, constants, exponents)
    np.testing.assert_allclose(field.point, point, atol=1e-15)
    assert (field.kind, field.notes, field.converged) == ("minimum", (), True)


@pytest.mark.parametrize(
    ("signs", "kind"),
    [([1, -1, 1], "saddle point"), ([-1, -1, 1], "higher-order saddle point"), (-1, "maximum")],
)
def test_the_kind_follows_the_curvatures(signs, kind):
    x, energies, exponents, _, point = quartic(3, curvatures=np.array(signs))
    field = bh.anpass.fit(x, energies - 76.0, exponents)
    assert field.kind == kind
    assert field.energy == pytest.approx(-76, abs=1e-13)
    np.testing.assert_allclose(field.point, point, atol=1e-11)


@pytest.mark.parametrize(("m", "groups"), [(3, []), (6, [[6]]), (9, [[5, 6, 7], [8], [9]])])
@pytest.mark.parametrize("change", ["none", "missing", "shifted", "scattered", "weights", "terms"])
@pytest.mark.filterwarnings("ignore:.*a term is missing")
def test_any_grid_or_table_gives_the_dense_fit(m, groups, change):
    x, energies, exponents = morse(m, groups)
    rng, weights = np.random.default_rng(m), None
    if change == "missing":
        kept = rng.permutation(len(x))[5:]
        x, energies = x[kept], energies[kept]
    elif change == "shifted":
        x = x + 0.0013 * (np.arange(m) < 3)
    elif change == "scattered":
        x = x + rng.normal(0, 1e-8, x.shape)
    elif change == "weights":
        weights = rng.uniform(0.5, 2, len(x)) * (np.arange(len(x)) != 7)
    elif change == "terms":  # without x1^2 x2, the origin cannot be moved by re-expansion
        exponents = exponents[:, ~np.equal(exponents.T, [2, 1] + [0] * (m - 2)).all(axis=1)]
        exponents = exponents[:, rng.permutation(exponents.shape[1])]
    field = bh.anpass.fit(x, energies, exponents, weights=weights)
    assert_is_dense_refit(field, x, energies, exponents, weights)


def test_a_large_grid_with_missing_points():
    x, energies, exponents, constants, _ = quartic(10)
    kept = np.random.default_rng(1).permutation(len(x))
    for lost in (3, 500):
        field = bh.anpass.fit(x[kept[lost:]], energies[kept[lost:]], exponents)
        assert_constants(field.force_constants, constants, exponents)


def test_coordinates_need_not_be_measured_from_the_middle():
    x, energies, exponents, constants, point = quartic(3)
    field = bh.anpass.fit(x + np.array([1.0, 1.5, 1.8]), energies, exponents)
    np.testing.assert_allclose(field.force_constants, constants, atol=1e-5)
    np.testing.assert_allclose(field.point - point, [1.0, 1.5, 1.8], atol=1e-13)


def test_without_refit_the_constants_are_those_at_zero():
    x, energies, exponents = morse(3)
    field = bh.anpass.fit(x, energies, exponents, refit=False)
    assert_constants(field.force_constants, dense_fit(x, energies, exponents)[0], exponents)
    assert field.kind is None
    assert field.energy == pytest.approx(field.params["F(0)"] / AJ)


@pytest.mark.parametrize("m", [2, 3, 6, 12])
def test_the_fifth_order_is_not_taken_for_bad_energies(m):
    assert bh.anpass.fit(*morse(m)).suspects == {}


@pytest.mark.parametrize(("m", "groups"), [(3, [[3]]), (4, [])])
def test_one_wrong_energy_is_found_wherever_it_is(m, groups):
    x, energies, exponents = morse(m, groups)
    for row in range(0, len(x), m - 2):
        spoiled = energies + 1e-6 * (np.arange(len(x)) == row)
        with pytest.warns(bh.FitWarning, match=f"point {row + 1} "):
            field = bh.anpass.fit(x, spoiled, exponents)
        assert field.suspects[row] == pytest.approx(1e-6, rel=0.05)
        assert len(field.suspects) == 1 or ") or point" in field.notes[0].message


def test_wrong_energies_do_not_hide_one_another():
    x, energies, exponents = morse(6)
    errors = {11: 76.0, 300: -1e-3, 301: -1e-3, 777: 2e-7}
    energies[list(errors)] += list(errors.values())
    with pytest.warns(bh.FitWarning, match="looks wrong"):
        field = bh.anpass.fit(x, energies, exponents, refit=False)
    assert field.suspects == pytest.approx(errors, rel=0.05)


def test_the_plot_labels_a_wrong_energy():
    x, energies, exponents = morse(4)
    energies[17] += 1e-6
    with pytest.warns(bh.FitWarning, match="point 18"):
        field = bh.anpass.fit(x, energies, exponents)
    (ax,) = field.plot(Figure().subplots()).axes
    assert " 18" in [text.get_text() for text in ax.texts]


def test_terms_that_the_grid_cannot_determine_are_named():
    x, energies, exponents = morse(4)
    kept = np.count_nonzero(x, axis=1) < 4
    with pytest.warns(bh.FitWarning, match=r"cannot determine F\(4,3,2,1\)\."):
        field = bh.anpass.fit(x[kept], energies[kept], exponents, refit=False)
    assert np.isnan(field.force_constants).sum() == 1
    assert np.isnan(field.stderr["F(4,3,2,1)"])


def test_confounded_terms_have_infinite_errors():
    x, energies, exponents = morse(2)
    kept = np.abs(x[:, 0]) < 0.006
    with pytest.warns(bh.FitWarning, match="cannot determine"):
        field = bh.anpass.fit(x[kept], energies[kept], exponents, refit=False)
    assert {"F(1)", "F(1,1,1)", "F(1,1)", "F(1,1,1,1)"} <= set(field.notes[0].names)
    assert np.isinf(field.stderr["F(1)"])
    assert np.isfinite(field.stderr["F(2,2)"])


def test_a_stationary_point_outside_the_grid_is_a_warning():
    x, _, exponents = morse(2)
    with pytest.warns(bh.FitWarning, match="outside the grid: coordinate 2 is 0.05"):
        bh.anpass.fit(x, x[:, 0] ** 2 + (x[:, 1] - 0.05) ** 2, exponents)


def test_a_flat_direction_is_a_warning():
    x, _, exponents = morse(2, [[2]])
    with pytest.warns(bh.FitWarning, match="curvature along coordinate 2"):
        bh.anpass.fit(x, (x[:, 0] ** 2 + x[:, 1] ** 4).round(12), exponents)


def test_no_stationary_point_is_an_error_that_keeps_the_fit():
    x, exponents = np.linspace(-0.02, 0.02, 9)[:, None], np.array([[0, 1, 2, 3]])
    with pytest.raises(bh.ConvergenceError, match="no stationary point") as caught:
        bh.anpass.fit(x, design(x, exponents) @ [0, 1, 0.1, 1], exponents)
    assert not caught.value.result.converged
    assert caught.value.result.params["F(1)"] == pytest.approx(AJ)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, y, e: (x, y[1:], e), "41 points"),
        (lambda x, y, e: (x, y, e.T), "a row for each of the 2"),
        (lambda x, y, e: (x, np.where(np.arange(41) == 4, np.nan, y), e), "nan at point 5"),
        (lambda x, y, e: (x, 0 * y, e), "template"),
        (lambda x, y, e: (x, y, 2 * e), "degree 8"),
        (lambda x, y, e: (x, y, e / 2), "exponent 0.5"),
        (lambda x, y, e: (x, y, e[:, [0, 1, 2, 1]]), r"Terms 2 and 4 are both F\(2\)"),
    ],
)
def test_bad_arrays_are_refused(spoil, message):
    with pytest.raises(bh.InputError, match=message):
        bh.anpass.fit(*spoil(*morse(2)))


def test_a_result_is_its_own_copy_and_can_be_pickled():
    x, energies, exponents = morse(3)
    field = bh.anpass.fit(x, energies, exponents)
    expected = bh.anpass.fit(x, energies, exponents).summary()
    x[:], energies[:], exponents[:] = 0, 0, 0
    assert repr(pickle.loads(pickle.dumps(field))) == expected
    assert field.to_frame().loc["F(1,1)", "estimate"] == field.params["F(1,1)"]


@pytest.mark.parametrize("read", [bh.anpass.read, bh.anpass.read_force_constants])
def test_a_missing_file_is_bad_input(read, tmp_path):
    with pytest.raises(bh.InputError, match="Cannot read"):
        read(tmp_path / "absent")
