"""Sphinx's settings. Maths becomes MathML as the site is built, so a page needs no network."""

from docutils import nodes
from sphinx.search.en import SearchEnglish
from sphinx.util import logging

from workbench.course.pages.maths import mathml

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
html_theme_options = {"use_download_button": False, "footer_content_items": []}
html_show_copyright = False
html_css_files = ["site.css", "sliders.css"]
html_js_files = ["sliders.js", "scroll_cues.js", "menus.js", "search_numbers.js"]
html_static_path = ["_static"]
templates_path = ["_templates"]
# The frames, the slideshows and the notebooks to download are copied as they are.
html_extra_path = ["_files"]
html_copy_source = False
html_use_index = False


class _WordsAndNumbers(SearchEnglish):
    """Indexes numbers too, which Sphinx leaves out. search_numbers.js keeps them in a query."""

    def word_filter(self, word):
        return word.isdigit() or super().word_filter(word)


def _write(translator, node, display):
    """Write a formula as MathML, or warn that it cannot be typeset."""
    try:
        formula = mathml(node.astext(), display=display)
    except ValueError as error:
        logging.getLogger(__name__).warning("%s", error, location=node)
    else:
        translator.body.append(f'<div class="formula">{formula}</div>' if display else formula)
    raise nodes.SkipNode


def setup(app):
    app.add_search_language(_WordsAndNumbers)
    app.add_html_math_renderer(
        "mathml",
        (lambda translator, node: _write(translator, node, display=False), None),
        (lambda translator, node: _write(translator, node, display=True), None),
    )
