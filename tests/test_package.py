"""Importing the package, built or not."""

import ast
import importlib.util
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dictsel

PACKAGE = Path(dictsel.__file__).parent


def python(code, folder):
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, capture_output=True, text=True
    )


def test_unbuilt_source_tree_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONSAFEPATH", raising=False)  # It would hide that tree.
    unbuilt = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(PACKAGE, tmp_path / "dictsel", ignore=unbuilt)
    last_line = python("import dictsel", tmp_path).stderr.splitlines()[-1]
    assert last_line.startswith("ImportError")
    assert "pip install -e ." in last_line
    assert tmp_path.name in last_line


def test_extras_load_only_when_asked_for(tmp_path):
    code = (
        "import sys, dictsel; from dictsel import *;"
        "print(sorted({'dask', 'distributed', 'matplotlib', 'skimage'} & set(sys.modules)));"
        "print(dictsel.plot.atoms.__name__, dictsel.dask.fit.__name__)"
    )
    result = python(code, tmp_path)
    assert result.stdout.splitlines() == ["[]", "atoms fit"], result.stderr


def test_unknown_attribute():
    with pytest.raises(AttributeError, match="no attribute 'plots'"):
        _ = dictsel.plots


def test_stubs_match_the_extensions():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    core = PACKAGE / "_core"
    built = {
        path.parent / path.name.split(".")[0]
        for path in [*core.rglob("*.so"), *core.rglob("*.pyd")]
    }
    stubs = list(core.rglob("*.pyi"))
    assert {stub.with_suffix("") for stub in stubs} == built - {core / "memoryviews"}
    for stub in stubs:
        parts = stub.relative_to(PACKAGE.parent).with_suffix("").parts
        module = importlib.import_module(".".join(parts))
        nodes = {
            node.name: node
            for node in ast.parse(stub.read_text()).body
            if hasattr(node, "name")
        }
        own = [
            name
            for name, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__
            or type(value).__name__ == "fused_cython_function"
        ]
        assert set(nodes) == public(own), stub.name
        for name, node in nodes.items():
            if isinstance(node, ast.ClassDef):
                members = [
                    item.target.id
                    if isinstance(item, ast.AnnAssign)
                    else getattr(item, "name", "_")
                    for item in node.body
                ]
                assert public(members) == public(vars(getattr(module, name))), name


LAYERS = """_core _utils losses constraints _problem _samples _coding _selection _couplings
    _exchange _learning _fit _estimators _dask _image""".split()


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    allowed = LAYERS[: LAYERS.index(layer) + 1]
    paths = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    assert paths
    for path in paths:
        package = ".".join(path.relative_to(PACKAGE.parent).parts[:-1])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                name = "." * node.level + (node.module or node.names[0].name)
                target = importlib.util.resolve_name(name, package)
                assert target.split(".")[1] in allowed, f"{path.name} imports {target}"


def test_no_two_classes_share_a_name():
    paths = [*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyi")]
    trees = [ast.parse(path.read_text("utf-8")) for path in paths]
    names = [n.name for tree in trees for n in tree.body if isinstance(n, ast.ClassDef)]
    assert sorted(names) == sorted(set(names))


def test_the_changelog_and_the_citation_name_this_version() -> None:
    root = Path(__file__).parents[1]
    sections = re.findall(
        r"^(.+)\n-+$", (root / "CHANGELOG.rst").read_text("utf-8"), re.M
    )
    assert sections[0] == dictsel.__version__
    citation = (root / "CITATION.cff").read_text("utf-8")
    assert f"version: {dictsel.__version__}" in citation.splitlines()
