"""Each example runs at a small size, shows what it claims, and saves its picture."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(request, tmp_path, monkeypatch, capsys):
    """Run the example that the test is named for. Give the numbers after each label."""
    name = request.node.originalname.removeprefix("test_")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")

    def run(**size):
        runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](**size)
        assert pyplot.imread(f"{name}.png")[..., :3].std() > 0.05
        lines = (line.partition(": ") for line in capsys.readouterr().out.splitlines())
        return {
            label: [float(x) for x in re.findall(r"\d+\.?\d*", rest)]
            for label, _, rest in lines
        }

    yield run
    pyplot.close("all")


def test_every_example_is_tested_and_listed():
    page = (EXAMPLES.parent / "docs/examples.rst").read_text("utf-8")
    for path in EXAMPLES.glob("*.py"):
        assert f"test_{path.stem}" in globals()
        assert path.name in page


def test_quickstart(run):
    shown = run(step=4, n_patches=2000)
    pilot = shown["PSNR from the atoms alone"][0]
    assert shown["PSNR after"][0] > pilot > shown["PSNR before"][0] + 5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_from_scikit_learn(run):
    shown = run(n_train=150, max_iter=3)
    assert (
        shown["ReplacementOMPDictionary"][0] < 1.2 * shown["DictionaryLearning"][0] < 20
    )


def test_stains(run):
    shown = run(step=4)
    assert shown["Energy left"][0] < 1
    assert shown["Haematoxylin"][0] > shown["Haematoxylin"][2]
    assert shown["DAB"][2] > 1.5 * shown["DAB"][0]


def test_grid_search(run):
    shown = run(step=3)
    assert shown["Best n_components"][0] < 192
    assert 2 < shown["Best n_nonzero_coefs"][0] < 12


def test_streaming(run, seed):
    # One stream's ratio varies by about 0.05.
    runs = [run(n_batches=30, seed=4 * seed + i) for i in range(4)]
    forgetful, plain = (
        sum(shown[f"forgetting={f}"][0] for shown in runs) for f in (0.999, 1.0)
    )
    assert forgetful < 0.95 * plain


def test_token_atoms(run):
    shown = run(n_batches=4)
    first, last = shown["Variance explained"]
    assert last > max(first, 90)
    assert shown["Atoms that stand for one token"][0] > 180


def test_token_vector(run, seed):
    shown = run(n_words=100, n_many=40, n_nonzero_coefs=2, seed=seed)
    # A made token "word7+word31" lies at 0.8 and 0.6 of those two, up to a little noise.
    written = {label: numbers for label, numbers in shown.items() if "+" in label}
    assert len(written) == 5
    for label, numbers in written.items():
        first, second = map(int, re.findall(r"\d+", label))
        assert numbers[:4] == pytest.approx([0.8, first, 0.6, second], abs=0.05)
        assert 0 < numbers[4] < 2
    assert shown["Tokens coded at once"] == [40]
    assert 0 < shown["Energy left"][0] < 2


def test_inpainting(run):
    shown = run(step=4, n_patches=500)
    assert shown["Inpainted"][0] > shown["Filled with the mean colour"][0] + 5


def test_average_sparsity(run):
    shown = run(step=2)
    (fixed, _), (shared, n_atoms) = shown["Fixed budget"], shown["Shared budget"]
    assert shared > fixed + 2
    assert n_atoms == pytest.approx(3, abs=0.01)


def test_exemplars(run):
    shown = run(n_train=400)
    assert shown["Selected exemplars"][0] < shown["Random exemplars"][0]
    assert shown["Digits covered"][0] == 10


def test_plug_ins(run):
    shown = run(length=512)
    error, fewest, most = shown["Pseudo-Huber"]
    assert error < shown["Squared error"][0] / 2
    assert (fewest, most) == (2, 8)


def test_dask_cluster(run):
    shown = run(n_patches=500)
    assert shown["Atoms equal to a local fit's"] == [36, 36]
    assert shown["Energy left"][0] < 30


@pytest.mark.skipif(sys.version_info < (3, 11), reason="earthlib needs Python 3.11.")
def test_unmixing(run):
    shown = run(side=32, n_spectra=300)
    assert shown["Right materials"] == [5, 5]
    assert shown["Mean error of a fraction"][0] < 0.01


def test_directions(run, seed):
    assert run(seed=seed)["Largest error"][0] <= 1
