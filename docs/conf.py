"""Sphinx settings. pgcore must be installed, since the reference comes from its docstrings."""

import pgcore

project, release = "pgcore", pgcore.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc"]
html_theme, html_show_copyright = "furo", False
myst_heading_anchors = 3
default_role = "code"
add_module_names = False
autodoc_class_signature, autoclass_content = "mixed", "both"
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_inherit_docstrings, autodoc_preserve_defaults, autodoc_typehints = False, True, "none"
