"""Sphinx's settings: `uv run --group docs sphinx-build -W docs build/site`."""

project = "popbias-pipeline"
html_title = project
html_theme = "furo"
html_show_copyright = False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
