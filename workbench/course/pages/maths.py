r"""Sets a LaTeX formula as MathML, which a browser draws with no script and no network.

latex2mathml does the parsing, but its markup does not look like TeX in a browser, for two reasons.

It leaves spacing to the browser, which guesses from each sign alone. So `\ln u` comes out as "lnu",
and the minus of `(-1)` is spaced like a subtraction. TeX instead gives each item of a row a class,
such as operator or relation, and looks up the space between two neighbours by their classes. We do
the same: every sign's own spacing is set to zero, and the gaps are written out.

It also writes attributes that Chromium ignores, since that browser draws only MathML Core. We
restate those as styles or as Unicode's mathematical letters. Any attribute that does not serve
typesetting is dropped, so a formula cannot put a link or a style of its own into a page.
"""

import html
import itertools
import re
import unicodedata
from enum import Enum, auto
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from latex2mathml.converter import convert_to_element

FONT_NAME = "STIXTwoMath-Regular.ttf"


class _Class(Enum):
    """TeX's classes of item. A group between `\\left` and `\\right` counts as ordinary here."""

    ORDINARY = auto()
    OPERATOR = auto()  # a name such as ln, or a large sign such as ∑
    BINARY = auto()
    RELATION = auto()
    OPENING = auto()
    CLOSING = auto()
    PUNCTUATION = auto()


_THIN, _MEDIUM, _THICK = 3 / 18, 4 / 18, 5 / 18  # in em
_BINARY_SIGNS = set("+−±∓×÷·⋅∗*⋆∘∙•⊕⊖⊗⊘⊙∩∪∧∨∖⧵⊔⊓⊎⋄")
_LARGE_SIGNS = set("∑∏∐∫∬∭∮⋀⋁⋂⋃⨀⨁⨂")
# Unicode counts these among the mathematical signs, of which all others are relations.
_ORDINARY_SIGNS = set("∞∂∇∀∃∄∅¬|⊤⊥√∠△◻◼∎")
_WITH_LIMITS = {"det", "gcd", "inf", "lim", "max", "min", "Pr", "sup", *"∑∏∐⋀⋁⋂⋃⨀⨁⨂"}
_SCRIPTED = {"msub", "msup", "msubsup", "munder", "mover", "munderover"}
_ROWS = {"math", "mrow", "mstyle", "msqrt", "mtd", "mpadded", "mphantom", "menclose"}
_ATTRIBUTES = {
    *("display", "displaystyle", "scriptlevel", "mathvariant", "mathcolor", "linethickness"),
    *("stretchy", "fence", "form", "minsize", "maxsize", "movablelimits", "accent"),
    *("width", "height", "depth", "columnalign", "notation"),
}
# These environments are arrays, with the given columns, whose cells are set in display style.
_ALIGNMENTS = {
    "aligned": "rl" * 6,
    "align": "rl" * 6,
    "align*": "rl" * 6,
    "split": "rl",
    "gathered": "c",
}
_ENVIRONMENTS = {"array", "cases", "matrix", "pmatrix", "bmatrix", "Bmatrix", "vmatrix", "Vmatrix"}


def font_file() -> bytes:
    """Read STIX Two Math, a font with the tables that a browser needs to set MathML well."""
    return (resources.files("ziamath") / "fonts" / FONT_NAME).read_bytes()


def mathml(latex: str, *, display: bool) -> str:
    """Return the `<math>` element for a formula, on a line of its own if `display` is true.

    A formula that is malformed, or has a command that cannot be typeset, raises ValueError.
    """
    try:
        formula = _parsed(latex, display)
        for element in list(formula.iter()):
            _restate(element)
        _space(formula, in_script=False)
    except ValueError as error:
        raise ValueError(f"cannot typeset ${latex.strip()}$: {error}") from error
    return tostring(formula, encoding="unicode", short_empty_elements=False)


def _parsed(latex: str, display: bool) -> Element:
    """Parse a formula, and refuse what the converter would pass on as text or leave out."""
    unescaped = re.sub(r"\\.", "", latex)
    if unescaped.count("{") != unescaped.count("}"):
        raise ValueError("its braces do not match")
    if "%" in unescaped:
        raise ValueError(r"a % hides the rest of its line; write \%")
    for name in re.findall(r"\\begin\s*\{(.*?)\}", latex):
        if name not in _ENVIRONMENTS and name not in _ALIGNMENTS:
            raise ValueError(f"the environment {name} is unknown")
    try:
        formula = convert_to_element(_respelled(latex), display="block" if display else "inline")
    except Exception as error:  # The converter has an exception for each kind of slip.
        raise ValueError(f"it is malformed ({type(error).__name__})") from error
    for element in formula.iter():
        if element.get("linebreak") or (element.tag == "mi" and element.text == "&"):
            raise ValueError(r"\\ and & belong in an environment, such as aligned")
        # The converter leaves entities in its text, which would be escaped twice.
        element.text = html.unescape(element.text or "")
        if element.tag == "mtext":
            element.text = re.sub(r"\\([%$&#_{}\xa0])", r"\1", element.text)
        if unknown := re.search(r"\\[A-Za-z]+", element.text):
            raise ValueError(f"the command {unknown[0]} is unknown")
        element.attrib = {key: text for key, text in element.items() if key in _ATTRIBUTES}
    return formula


def _respelled(latex: str) -> str:
    """Say in other words what the converter does not know, or gets wrong."""

    def maths_outside(text: re.Match[str]) -> str:
        return re.sub(r"(?<!\\)\$(.*?)\$", r"}{\1}\\text{", text[0])

    latex = re.sub(r"\\text\{(?:[^{}]|\{[^{}]*\})*\}", maths_outside, latex)
    for name, columns in _ALIGNMENTS.items():
        latex = latex.replace(rf"\begin{{{name}}}", rf"{{\displaystyle\begin{{array}}{{{columns}}}")
        latex = latex.replace(rf"\end{{{name}}}", r"\end{array}}")
    latex = re.sub(r"\\\\\[-?[\d.]+[a-z]{2}\]", r"\\\\", latex)  # extra room between two rows
    latex = re.sub(r"\\not\s*=", "≠", latex)
    latex = re.sub(r"\\arg(?![A-Za-z])", r"\\operatorname{arg}", latex)
    latex = re.sub(r"\\pmod\s*(\{[^{}]*\}|\w)", r"\\quad(\\text{mod }\1)", latex)
    latex = re.sub(r"\\dots(?=\s*([-+=<>]|\\(le|ge|times|cdot)))", r"\\cdots", latex)
    latex = re.sub(r"\\sim(?![A-Za-z])", "∼", latex)
    return re.sub(r"\\mathrm\s*(?:\{(\w)\}|(\w))", r"\\text{\1\2}", latex)


def _restate(element: Element) -> None:
    """Rewrite one element in the terms of MathML Core."""
    if element.tag in ("mi", "mn", "mtext") and element.text:
        _restate_letters(element, element.text)
    if element.tag in _SCRIPTED and "minsize" in element[0].attrib:
        # Chromium enlarges a bracket, such as that of \Big)^2, only if it stands in a row.
        row = Element("mrow")
        row.append(element[0])
        element[0] = row
    if element.tag == "mspace" and element.get("width", "").startswith(("negative", "-")):
        element.attrib = {"style": f"margin-left: -{_THIN:.3f}em"}
    elif element.tag == "mstyle" and element.get("displaystyle") == "true":
        for table in element.findall("mtable") + element.findall("mrow/mtable"):
            table.set("displaystyle", "true")
    elif element.tag == "mtable":
        _restate_table(element)
    elif element.tag == "mfrac" and len(element) != 2:
        raise ValueError("a fraction needs a top and a bottom")
    elif element.tag == "msqrt":
        # A root's sign hangs from the top of what it covers, so over a low letter it would sag.
        element.insert(0, Element("mspace", height="0.8em"))
    elif element.tag == "menclose":
        element.tag = "mrow"
        element.attrib = {"style": "border: 1px solid; padding: .25em"}
    elif element.tag in ("msup", "msubsup") and element[-1].text in ("′", "″", "‴"):
        # A font's prime is already small and raised, so as a superscript it would float away.
        element[-1].set("style", "font-size: 1em; position: relative; top: .35em")
    elif element.tag == "mover" and element[1].tag == "mo":
        element.set("accent", "true")
        element[1].set("style", "padding-bottom: .12em")  # It would touch a capital letter.
        if element[1].text == "^":
            element[1].text = "\N{MODIFIER LETTER CIRCUMFLEX ACCENT}"  # A caret is too large.
    elif element.tag in ("msub", "msubsup") and _takes_limits(element[0]):
        element.tag = "munder" if element.tag == "msub" else "munderover"
        element[0].tag = "mo"
        element[0].set("movablelimits", "true")  # Within a line of text, they go back to the side.


def _takes_limits(name: Element) -> bool:
    return name.text in _WITH_LIMITS or name.get("movablelimits") == "true"


def _restate_letters(element: Element, text: str) -> None:
    """Give letters the face that TeX would, where a browser would choose another."""
    variant = element.get("mathvariant", "normal")
    if variant != "normal":
        element.text = "".join(_in_face(letter, variant) for letter in text)
        del element.attrib["mathvariant"]
    elif unicodedata.name(text[0], "").startswith("GREEK CAPITAL") or text == "∇":
        element.set("mathvariant", "normal")


def _in_face(letter: str, variant: str) -> str:
    """Find a letter's form in a face such as bold-italic. A sign that has none stays as it is."""
    name = re.sub(r"LATIN |GREEK |LETTER ", "", unicodedata.name(letter, ""))
    face = variant.upper().replace("BOLD-", "BOLD ").replace("-ITALIC", " ITALIC")
    try:
        return unicodedata.lookup(f"MATHEMATICAL {face} {name}")
    except KeyError:
        return letter


def _restate_table(table: Element) -> None:
    """Align a table's cells. In `aligned`, each pair of columns closes up around its sign."""
    is_aligned = table.get("displaystyle") == "true"
    for row in table:
        for column, cell in enumerate(row):
            side = cell.get("columnalign", "center")
            gap = ".8em" if column else "0"
            if is_aligned and column % 2:
                cell.insert(0, Element("mi"))  # The sign needs an item to be spaced from.
                gap = "0"
            elif is_aligned and column:
                gap = "2em"
            padding = f"{'.25em' if is_aligned else '.15em'} 0"
            cell.set(
                "style", f"text-align: -webkit-{side}; padding: {padding}; padding-left: {gap}"
            )


def _class_of(item: Element) -> _Class:
    if item.tag in _SCRIPTED:
        base = item[0]
        # A sign keeps its class under a script, even if it is wrapped: = with a d above is still =.
        return _class_of(base[0] if base.tag == "mrow" and len(base) == 1 else base)
    text = item.text or ""
    if item.tag not in ("mi", "mo") or not text:
        return _Class.ORDINARY
    if text in _BINARY_SIGNS or (text == "mod" and item.tag == "mo"):
        return _Class.BINARY
    is_name = text[0].isalpha() and (item.tag == "mo" or len(text) > 1)
    if is_name or text in _LARGE_SIGNS:
        return _Class.OPERATOR
    category = unicodedata.category(text[0])
    if item.get("form") == "prefix" or (category == "Ps" and item.get("form") != "postfix"):
        return _Class.OPENING
    if item.get("form") == "postfix" or category == "Pe" or text == "!":
        return _Class.CLOSING
    if text in (",", ";"):
        return _Class.PUNCTUATION
    if text == ":" or (category == "Sm" and text not in _ORDINARY_SIGNS and text not in "⋯⋮⋱"):
        return _Class.RELATION
    return _Class.ORDINARY


def _classes(items: list[Element]) -> list[_Class]:
    """Classify a row. A binary sign that lacks an operand, like the minus of -1, is ordinary."""
    classes = [_class_of(item) for item in items]
    ends_operand = (_Class.ORDINARY, _Class.CLOSING)
    starts_none = (_Class.RELATION, _Class.CLOSING, _Class.PUNCTUATION)
    for place, own in enumerate(classes):
        is_inside = 0 < place < len(classes) - 1
        has_operands = (
            is_inside
            and classes[place - 1] in ends_operand
            and classes[place + 1] not in starts_none
        )
        if own is _Class.BINARY and not has_operands:
            classes[place] = _Class.ORDINARY
    return classes


def _gap(left: _Class, right: _Class, in_script: bool) -> float:
    """Return the space between neighbours, in em. A script keeps only that around an operator."""
    pair = {left, right}
    if _Class.OPERATOR in pair and left in (_Class.ORDINARY, _Class.CLOSING):
        return _THIN
    if left is _Class.OPERATOR and right in (_Class.ORDINARY, _Class.OPERATOR):
        return _THIN
    if in_script:
        return 0
    if left is _Class.PUNCTUATION:
        return _THIN
    if left is _Class.OPENING or right in (_Class.CLOSING, _Class.PUNCTUATION):
        return 0
    if _Class.RELATION in pair:
        return 0 if left is right else _THICK
    return _MEDIUM if _Class.BINARY in pair else 0


def _space(element: Element, in_script: bool) -> None:
    """Write out the gaps in each row under `element`, in place of the browser's own."""
    if element.tag == "mo":
        element.attrib |= {"lspace": "0", "rspace": "0"}
        if "minsize" in element.attrib:  # It follows \big, or one of its kin.
            element.attrib |= {"stretchy": "true", "symmetric": "true"}
    for place, child in enumerate(element):
        _space(child, in_script or (element.tag in _SCRIPTED and place > 0))
    if element.tag not in _ROWS:
        return
    items = [child for child in element if child.tag != "mspace"]
    for item, (left, right) in zip(items[1:], itertools.pairwise(_classes(items)), strict=True):
        if gap := _gap(left, right, in_script):
            element.insert(list(element).index(item), Element("mspace", width=f"{gap:.3f}em"))
