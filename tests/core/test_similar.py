"""One pass over groups of similar patches, against plain NumPy."""

from itertools import product

import numpy as np
import pytest
from measures import most_of
from numpy.testing import assert_allclose, assert_array_equal

from dictsel._image.groups import GROUP_SIZE, Layout
from dictsel._utils.threads import threads


def one_pass(layout, images, variances, shares=None, n_jobs=1, wanted=None):
    """Run the kernel on a guide, a pilot and a noisy image, with their channels first."""

    def as_planes(image):
        planes = layout.planes(len(image), image.dtype)
        layout.inside(planes)[:] = image
        return planes

    shares, wanted = (x if x is None else as_planes(x[None]) for x in (shares, wanted))
    with threads(n_jobs, np.inf) as team:
        planes = layout.estimate(
            team, *map(as_planes, images), variances, shares, 0, wanted
        )
    return layout.inside(planes)


def plain_pass(layout, images, variances, shares):
    guide, pilot, noisy = (image.astype(float) for image in images)
    size, window = np.array(layout.size), np.array(layout.window)
    lasts = np.array(layout.shape) - size
    total, weight = np.zeros((2, *pilot.shape))

    def box(start):
        return (..., *map(slice, start, start + size))

    lines = zip(lasts, size, strict=True)
    for own in product(*({*range(0, last, step), last} for last, step in lines)):
        own = np.array(own)
        corner = np.clip(own - window // 2, 0, lasts + 1 - window)
        starts = corner + np.array(list(np.ndindex(*window)))
        others = np.lib.stride_tricks.sliding_window_view(guide, (len(guide), *size))
        gaps = (others[0][tuple(starts.T)] - guide[box(own)]).reshape(len(starts), -1)
        group = starts[np.argsort(np.sum(gaps**2, axis=1))[:GROUP_SIZE]]
        for i, variance in enumerate(variances):
            Z, G = (
                np.array([x[i][box(s)].ravel() for s in group]) for x in (pilot, noisy)
            )
            D = np.diag(variance * size.prod() * shares[tuple(group.T)])
            # Least squares for the mixtures, with a multiplier for their sums.
            ones = np.ones((GROUP_SIZE, 1))
            system = np.block([[Z @ Z.T + D, ones], [ones.T, 0]])
            W = np.linalg.solve(system, np.vstack([Z @ Z.T, ones.T]))[:-1].T
            for start, row, left in zip(
                group, W @ G, np.diag(W @ D @ W.T), strict=True
            ):
                total[i][box(start)] += row.reshape(size) / left
                weight[i][box(start)] += 1 / left
    return total / weight


@pytest.mark.parametrize(
    ("shape", "atom_size"),
    [((30, 45), (8, 8)), ((400,), (9,)), ((9, 10, 11), (4, 4, 4)), ((5, 130), (2, 8))],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_pass_equals_plain_loops(shape, atom_size, dtype, instruction_set, seed):
    def errors(draw):
        rng, layout = np.random.default_rng(draw), Layout(shape, atom_size)
        images = [rng.standard_normal((n, *shape)).astype(dtype) for n in (2, 3, 3)]
        given = np.array([0.1, 1, 5]), rng.uniform(0.5, 2, shape).astype(dtype)
        return abs(
            one_pass(layout, images, *given) - plain_pass(layout, images, *given)
        )

    if dtype is np.float64:
        assert errors(seed).max() < 1e-10
        return

    def agrees(draw):
        found = errors(draw)
        return np.median(found) < 2e-3 and found.max() < 0.5

    # Distances keep 13 bits, so a near tie can change a group's last patch.
    assert most_of(5, agrees, seed)


@pytest.mark.parametrize("shape", [(150, 190), (9000,), (30, 34, 80)])
def test_threads_change_no_bit(shape, seed):
    images = np.random.default_rng(seed).random((3, 1, *shape), np.float32)
    layout, variances = Layout(shape, (4,) * len(shape)), np.array([0.1])
    alone = one_pass(layout, images, variances)
    assert_array_equal(one_pass(layout, images, variances, n_jobs=3), alone)


def test_equal_patches_and_no_noise_leave_the_image(instruction_set):
    stripes = np.indices((1, 40, 40))[2] % 2 * np.float32(3)
    result = one_pass(Layout((40, 40), (8, 8)), [stripes] * 3, np.array([1e-30]))
    assert_allclose(result, stripes, atol=1e-3)


def test_pixels_in_no_wanted_group_keep_the_pilot(seed):
    images = np.random.default_rng(seed).random((3, 1, 40, 120))
    wanted = np.indices((40, 120))[1] < 10
    result = one_pass(Layout((40, 120), (8, 8)), images, np.ones(1), wanted=wanted)
    assert_array_equal(result[..., 50:], images[1][..., 50:])
    assert np.all(result[..., :10] != images[1][..., :10])
