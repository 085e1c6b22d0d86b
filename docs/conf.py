"""Sphinx settings. The build needs an installed dictsel, and no network."""

import re

import dictsel

project = "dictsel"
author = "The dictsel developers"
copyright = author
release = dictsel.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
autodoc_typehints = "none"
autosummary_ignore_module_all = False
numpydoc_show_class_members = False
html_theme = "alabaster"
html_theme_options = {"page_width": "1100px"}


def escape_shapes(app, what, name, obj, options, lines):
    """Keep a shape such as (n_iter_,) from being read as a link."""
    lines[:] = [re.sub(r"(?<=shape \()(\w+)_,", r"\1\\_,", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", escape_shapes, priority=600)
