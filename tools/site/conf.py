"""Sphinx's settings. Maths becomes MathML as the site is built, so a page needs no network."""

import re

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.util import logging

project = html_title = "The workbench"
extensions = ["myst_nb"]
nitpicky = True
nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
myst_update_mathjax = False
highlight_language = "none"
html_math_renderer = "mathml"
html_theme = "sphinx_book_theme"
html_theme_options = {"use_download_button": True, "footer_content_items": []}
html_show_copyright = False
html_css_files = ["site.css"]
html_static_path = ["_static"]


def _write(translator, node, display):
    """Write a formula as MathML, and warn of each command that the converter does not know."""
    # The converter knows the `aligned` environment only as `align*`.
    mathml = convert(node.astext().replace("{aligned}", "{align*}"), display=display)
    for unknown in re.findall(r"\\[A-Za-z]+", mathml):
        logging.getLogger(__name__).warning("cannot typeset %s", unknown, location=node)
    translator.body.append(f'<div class="formula">{mathml}</div>' if display == "block" else mathml)
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer(
        "mathml",
        (lambda translator, node: _write(translator, node, "inline"), None),
        (lambda translator, node: _write(translator, node, "block"), None),
    )
