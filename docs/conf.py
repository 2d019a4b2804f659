"""Sphinx's settings. `make docs` builds the site, with no use of the network."""

import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path[:0] = [str(HERE / "_extensions"), str(HERE.parent / "python")]

project = html_title = "halgo"
extensions = ["myst_parser", "sphinx.ext.autodoc", "api_topics"]
html_theme = "furo"
html_show_copyright = False

myst_heading_anchors = 3  # so that links to headings work as they do in the repository
default_role = "literal"  # docstrings mark code as Markdown does
python_maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"
autodoc_default_options = {"members": True, "inherited-members": "object, int, BaseException, tuple, ndarray"}
