"""The default fit, with refinement, against dictionary learning."""

from functools import partial

from contenders import fit, minibatch, model, outcome, spams_fit, standard
from harness import Report, Row, Run, Timed, duration, once
from workload import (
    N_COMPONENTS,
    N_NONZERO_COEFS,
    N_SAMPLES,
    Array,
    colour_patches,
    digits,
    ecg_windows,
    faces,
)


def learning(run: Run) -> Report:
    """Compare errors and times on patches and on four other sets."""
    yield (
        "dictsel has its default settings, apart from k, s and ``n_jobs``. An error is "
        "ours over the peer's, and a speed is the peer's time over ours. On the patches "
        "the peers are ``spams.trainDL(mode=2, lambda1=0.1, iter=300)`` and "
        "``MiniBatchDictionaryLearning(alpha=0.1, max_iter=3)``. On the other sets "
        "scikit-learn keeps the best of three values of ``alpha`` by held-out error, is "
        "charged for that fit alone, and stops by itself or after ``max_iter`` passes. It "
        "always has the faster of one job and two."
    )
    X, _, held_out = standard(run.size(N_SAMPLES, 1000))
    learner = minibatch(X, max_iter=run.size(3, 1))()
    learner.set_params(
        transform_algorithm="omp", transform_n_nonzero_coefs=N_NONZERO_COEFS
    )
    ours, spams, sklearn = run.race(
        fit(X), spams_fit(X, iter=run.size(300, 5)), lambda: learner.fit(X).components_
    )
    against = partial(_against, ours=ours, held_out=held_out, s=N_NONZERO_COEFS)
    yield from against("Patches", "SPAMS", spams, limits=(1.02, 4))
    speed = spams.seconds / ours.seconds
    yield Row("Patches against SPAMS: speed, goal", speed, "x", (">=", 10))
    yield from against("Patches", "scikit-learn", sklearn, limits=(1, 30))

    row = held_out[:1]
    ours, sklearn = run.race(
        partial(model().fit(X).transform, row),
        partial(learner.set_params(n_jobs=1).transform, row),
    )
    yield Row(
        "Transform of one row against scikit-learn: speed",
        sklearn.seconds / ours.seconds,
        "x",
        (">=", 1),
        f"dictsel {duration(ours.seconds)}; scikit-learn {duration(sklearn.seconds)}",
    )

    colour = colour_patches(run.size(10_000, 500))
    for name, (X, held_out), k, s, alphas, passes in (
        ("Digits", digits(), 64, 4, (0.25, 0.5, 1), 30),
        ("Faces", faces(), 32, 4, (0.03, 0.1, 0.3), 1000),
        ("Colour patches", colour, N_COMPONENTS, 8, (0.1, 0.2, 0.4), 1),
        ("ECG windows", ecg_windows(), 64, 4, (0.1, 0.2, 0.4), 1000),
    ):
        make = minibatch(X, k, alphas[1], max_iter=run.size(passes, 1))
        trials = []
        for alpha in alphas:
            seconds, learner = once(partial(make(alpha=alpha).fit, X))
            timed = Timed(seconds, learner.components_)
            trials.append((outcome("", timed, held_out, s)[0], alpha, timed))
        (ours,) = run.race(fit(X, k, s))
        yield from _against(
            name, "scikit-learn", min(trials)[2], ours, held_out, s, limits=(1, 10)
        )
        errors = ", ".join(f"{left:.4f} at {alpha}" for left, alpha, _ in trials)
        yield (
            f"{name}: T = {len(X):,}, d = {X.shape[1]}, k = {k}, s = {s}. With "
            f"``max_iter={passes}`` scikit-learn left, by ``alpha``, {errors}."
        )


def _against(
    data: str,
    peer: str,
    theirs: Timed,
    ours: Timed,
    held_out: Array,
    s: int,
    limits: tuple[float, float],
) -> Report:
    our_error, of_ours = outcome("dictsel", ours, held_out, s)
    their_error, of_theirs = outcome(peer, theirs, held_out, s)
    name, detail = f"{data} against {peer}", f"{of_ours}; {of_theirs}"
    yield Row(f"{name}: error", our_error / their_error, "x", ("<=", limits[0]), detail)
    yield Row(f"{name}: speed", theirs.seconds / ours.seconds, "x", (">=", limits[1]))
