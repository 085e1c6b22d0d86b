"""The examples in docstrings, the README and the manual run, and print what they show."""

import doctest
import importlib.util
import pkgutil
import re
import textwrap
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import dictsel

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.rst", *sorted(ROOT.glob("docs/*.rst"))]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(dictsel.__path__, "dictsel.")
    if not module.name.startswith("dictsel._core.")
]
CODE_BLOCK = re.compile(
    r"^( *)\.\. code-block:: python\n((?:\n|\1 +.*\n)+)", re.MULTILINE
)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def check(tests):
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    )
    report = []
    for test in tests:
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in MODULES
        if ">>>" in Path(importlib.util.find_spec(name).origin).read_text("utf-8")
    ],
)
def test_docstrings(name):
    # The estimators carry the package's name, and not that of their own module.
    module = dictsel if "._estimators." in name else importlib.import_module(name)
    tests = doctest.DocTestFinder().find(module)
    assert any(test.examples for test in tests)
    check(tests)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search(">>>|:: python", page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_page(page):
    """A page has one namespace. Its code blocks run first, and then its prompts."""
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    blocks = [textwrap.dedent(code) for _, code in CODE_BLOCK.findall(text)]
    assert len(blocks) == text.count(":: python")
    for code in blocks:
        exec(compile(code, page.name, "exec"), names)
    check([doctest.DocTestParser().get_doctest(text, names, page.name, str(page), 0)])


def test_readme_links_every_page():
    text = (ROOT / "README.rst").read_text("utf-8")
    linked = {ROOT / path for path in re.findall(r"<([\w/]+\.rst)>", text)}
    assert linked == set(map(source_of, PAGES[1:])) - {ROOT / "docs/index.rst"}


def source_of(page: Path) -> Path:
    """Give the top-level file that a page only includes, or else the page."""
    included = re.fullmatch(r"\.\. include:: \.\./(\S+)\n", page.read_text("utf-8"))
    return ROOT / included[1] if included else page


def test_each_parameter_has_one_purpose() -> None:
    text = (ROOT / "docs/parameters.rst").read_text("utf-8")
    table = text[text.index("   * - ") :].split("\n\n")[0]
    parameters = dictsel.SparseDictionarySelection().get_params()
    assert sorted(re.findall(r"``(\w+)``", table)) == sorted(parameters)


def test_the_architecture_page_names_every_folder() -> None:
    text = (ROOT / "docs/architecture.rst").read_text("utf-8")
    folders = {path.parent.name for path in (ROOT / "dictsel").rglob("__init__.py")}
    assert folders <= set(re.findall(r"^ +(\w+)/", text, re.MULTILINE))
