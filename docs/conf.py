"""Sphinx settings. The build needs an installed dictsel, and no network."""

import dictsel

project = "dictsel"
author = "The dictsel developers"
copyright = author
release = dictsel.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
exclude_patterns = ["_build", "_templates", "measured"]
templates_path = ["_templates"]
default_role = "literal"
autodoc_typehints = "none"
autosummary_ignore_module_all = False
numpydoc_show_class_members = False
html_theme = "alabaster"
html_theme_options = {"page_width": "1100px"}
