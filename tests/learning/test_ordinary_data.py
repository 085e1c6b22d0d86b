"""Learning is not misled by offsets, sentinels, heavy tails or the order of a stream."""

import numpy as np
import pytest
from measures import energy_left, feed, recovered
from problems import blends, mixtures, random_atoms, spectra

from dictsel import ReplacementOMPDictionary

WAYS = {"fit": lambda model, X: model.fit(X), "stream": lambda m, X: feed(m, X, 100)}


@pytest.fixture
def model(seed):
    def make(k, s, **options):
        options = {"random_state": seed} | options
        return ReplacementOMPDictionary(k, n_nonzero_coefs=s, **options)

    return make


def planted(seed, n_rows=2000, **options):
    atoms = random_atoms(20, 32, seed)
    return atoms, mixtures(atoms, n_rows, 3, 0.005, seed, **options)


def squared_error(fitted, X):
    return np.sum((X - fitted.transform(X) @ fitted.components_) ** 2, dtype=float)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("places", [[0], [700], range(0, 2000, 40)])
def test_rows_of_a_sentinel_leave_the_rest_well_fitted(places, dtype, way, model, seed):
    atoms, rows = planted(seed)
    X = np.insert(rows, places, -9999, axis=0).astype(dtype)
    fitted = WAYS[way](model(21, 3), X)
    found = energy_left(fitted, rows, 3)
    # Even on the true atoms, OMP's wrong picks can leave three times the noise.
    fitted.components_ = np.vstack([atoms, np.ones(32)])
    assert found < 1.5 * energy_left(fitted, rows, 3)


def test_a_sentinel_that_is_seldom_drawn_still_gets_its_atom(model, seed):
    atoms, rows = planted(seed, 30_000)
    X = np.vstack([rows, np.full(32, -99.0)])
    fitted = model(21, 3).fit(X)
    found = squared_error(fitted, X)
    fitted.components_ = np.vstack([atoms, np.ones(32)])
    assert found < 1.2 * squared_error(fitted, X)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "offset, dtype", [(10, np.float64), (1000, np.float64), (1000, np.float32)]
)
def test_an_offset_costs_one_atom(offset, dtype, way, model, seed):
    atoms, rows = planted(seed)
    X = (rows + offset).astype(dtype)
    fitted = WAYS[way](model(21, 4), X)
    found = squared_error(fitted, X.astype(np.float64))
    fitted.components_ = np.vstack([atoms, np.ones(32)])
    assert found < 1.5 * squared_error(fitted, X.astype(np.float64))


def test_an_offset_is_no_obstacle_to_a_start_that_is_drawn(model, seed):
    rows = mixtures(random_atoms(40, 200, seed), 2000, 2, 0.005, seed)
    left = squared_error(model(130, 3).fit(rows + 1000), rows + 1000)
    assert left < 1.5 * squared_error(model(130, 2).fit(rows), rows)


def two_classes(n_first, n_second, seed):
    first, second = np.split(random_atoms(10, 32, seed), 2)
    return np.vstack(
        [
            mixtures(first, n_first, 2, 0.005, seed),
            mixtures(second, n_second, 2, 0.005, seed + 9),
        ]
    )


@pytest.mark.parametrize("n_first", [250, 400, 700, 2000])
def test_a_stream_knows_a_second_class_wherever_it_stops(n_first, model, seed):
    def knows(trial):
        X = two_classes(n_first, 300, trial)
        online = feed(model(10, 2, random_state=trial), X[:n_first], 50)
        errors = [
            energy_left(online.partial_fit(X[stop - 50 : stop]), X[:stop], 2)
            for stop in range(n_first + 50, len(X) + 1, 50)
        ]
        found = recovered(online, random_atoms(10, 32, trial))
        return max(errors) < 0.03 and errors[-1] < 0.001 and found == 1

    # About one stream in twenty is a batch late, or ends in a local minimum.
    assert sum(map(knows, range(24 * seed, 24 * seed + 24))) >= 18


@pytest.mark.parametrize("n_first", [450, 500])
def test_a_class_that_begins_in_the_opening_is_learnt_in_the_end(n_first, model, seed):
    def left(trial):
        X = two_classes(n_first, 1500, trial)
        return energy_left(feed(model(10, 2, random_state=trial), X, 250), X, 2)

    assert sum(left(20 * seed + i) < 0.001 for i in range(20)) >= 16


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", ["missing", "classes", "positive"])
def test_offsets_of_other_kinds_leave_what_the_true_atoms_do(kind, way, seed, model):
    ratios = []
    for trial in range(3 * seed, 3 * seed + 3):
        rng = np.random.default_rng(trial)
        atoms, X = planted(trial, positive=kind == "positive")
        offsets = (
            random_atoms(6, 32, trial + 50)
            if kind == "classes"
            else np.full((1, 32), 32**-0.5)
        )
        size = {"missing": 300 * 32**0.5, "classes": 1000, "positive": 10 * 32**0.5}[
            kind
        ]
        X = given = X + size * offsets[rng.integers(len(offsets), size=len(X))]
        if kind == "missing":
            given = np.where(rng.random(X.shape) < 0.1, np.nan, X)
        options = {
            "allow_missing": kind == "missing",
            "positive_code": kind == "positive",
        }
        fitted = WAYS[way](
            model(20 + len(offsets), 4, random_state=trial, **options), given
        )
        found = np.sum((X - fitted.transform(given) @ fitted.components_) ** 2)
        fitted.components_ = np.vstack([atoms, offsets])
        ratios.append(
            found / np.sum((X - fitted.transform(given) @ fitted.components_) ** 2)
        )
    assert np.median(ratios) < 1.5


@pytest.mark.parametrize("way", WAYS)
def test_a_few_huge_rows_take_only_the_atoms_that_they_need(way, seed, model):
    atoms = random_atoms(48, 32, seed)
    X = mixtures(atoms, 6000, 3, 0.005, seed)
    X[::500] += 200 * random_atoms(1, 32, seed + 9)
    assert recovered(WAYS[way](model(52, 3), X), atoms) == 1


def test_a_stream_and_a_fit_agree_on_rare_loud_rows(seed, model):
    X = mixtures(random_atoms(20, 32, seed), 10_000, 3, 0.05, seed)
    X[::143] = 30 * mixtures(random_atoms(6, 32, seed + 7), 70, 3, 0.05, seed)
    fit, stream = (
        np.mean(
            [
                energy_left(learn(model(24, 3, random_state=3 * seed + i), X), X, 3)
                for i in range(3)
            ]
        )
        for learn in WAYS.values()
    )
    assert stream < 1.5 * fit


def test_noisy_positive_spectra_leave_no_more_than_their_sources(seed, model):
    sources, signs = spectra(3, seed), {"positive_code": True, "positive_dict": True}
    fitted = model(3, 3, **signs).fit(X := blends(sources, 300, 3, 0.1, seed))
    found, fitted.components_ = squared_error(fitted, X), sources
    assert found <= squared_error(fitted, X)
