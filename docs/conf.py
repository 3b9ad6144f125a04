"""The site. Its source is the whole project, so that a page's links work as plain Markdown too."""

import re

project = "ptpattern"
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs", "docs/*.md", "docs/*.rst"]
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "literal"
highlight_language = "none"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
toc_object_entries_show_parents = "hide"
html_theme, html_title, html_show_copyright = "furo", project, False


def _as_plain_text(app, what, name, given, options, lines):
    """In a docstring, bars and stars belong to formulas, and are no markup."""
    lines[:] = [line if ">>>" in line else re.sub(r"([|*])", r"\\\1", line) for line in lines]


def setup(app):
    app.connect("autodoc-process-docstring", _as_plain_text, priority=400)
