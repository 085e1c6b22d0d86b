"""Learning thousands of atoms for a language model's activations."""

from activations import activations
from contenders import EFFORTS, Call, fit, spams_fit
from harness import Job, Report, Run, Side, Target, once
from panel import Dataset

SPAMS_BATCH = 512
METHOD = (
    "32,000 activations in float32, and one seed. The peer is ``spams.trainDL(mode=3)``. Our "
    "time to its error is that of the least effort that will do. Errors are held out, by "
    "ORMP."
)


def thousand(run: Run) -> Report:
    """Learn 1,024 atoms, against two passes of SPAMS."""
    yield METHOD
    data = _data(run, run.size(1024, 32), 8)
    peer = _spams(data, n_passes=2)
    yield _to_its_error(data, peer, 10, "Learn 1,024 atoms for activations")
    sides = {"dictsel": _side(data, fit(data.X, data.k, data.s)), "SPAMS": peer}
    name = f"k = {data.k:,}, s = {data.s}, the default fit"
    yield Job("large", name, sides, [Target("error", "SPAMS", 1)])


def thousands(run: Run) -> Report:
    """Learn 4,096 atoms, against one pass of SPAMS."""
    yield METHOD
    data = _data(run, run.size(4096, 64), 32)
    yield _to_its_error(data, _spams(data, n_passes=1), 20)


def _data(run: Run, k: int, s: int) -> Dataset:
    X, held_out = activations(run.size(32_000, 600), 1000)
    return Dataset(X, held_out, X, k, s)


def _side(data: Dataset, call: Call) -> Side:
    seconds, atoms = once(call)
    return Side(seconds, data.error(atoms))


def _spams(data: Dataset, n_passes: int) -> Side:
    options = {
        "batchsize": SPAMS_BATCH,
        "iter": -(-n_passes * len(data.X) // SPAMS_BATCH),
    }
    return _side(data, spams_fit(data.X, data.k, mode=3, lambda1=data.s, **options))


def _to_its_error(data: Dataset, peer: Side, speed: float, headline: str = "") -> Job:
    fits = (
        _side(data, fit(data.X, data.k, data.s, **effort)) for effort in EFFORTS[:10]
    )
    ours = next((side for side in fits if side.error <= peer.error), Side(None))
    return Job(
        "large",
        f"k = {data.k:,}, s = {data.s}, to SPAMS's error",
        {"dictsel": ours, "SPAMS": peer},
        [Target("speed", "SPAMS", speed, goal=30)],
        headline=headline,
    )
