"""The docs as a site: `sphinx-build -W docs site`."""

import re

project = html_title = "unconfound"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
strip_signature_backslash = True  # so that `labels_` keeps its underscore
napoleon_use_ivar = True
napoleon_use_param = False


def shared_arguments_once(app, what, name, member, options, lines):
    if hasattr(member, "predict") and not name.endswith(".Auto"):
        del lines[[line.strip() for line in lines].index("Parameters") :]


def one_line_entries(app, what, name, member, options, lines):
    """In our docstrings, `name : words` describes the argument, where NumPy's style would have its type."""
    text = re.sub(r"(?m)^(\w[\w, ]*) : (.+?)\.?$", r"\1\n    \2.", "\n".join(lines))
    lines[:] = text.split("\n")


def setup(app):
    app.connect("autodoc-process-docstring", shared_arguments_once, priority=100)
    app.connect("autodoc-process-docstring", one_line_entries, priority=200)
