"""The HTML that all reports share. Every function escapes the text that it is given."""

import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from functools import cache
from html import escape
from importlib.resources import files
from string import Template

REPORT_FILE = "report.html"
# Stored pages depend on this markup. Escaped text cannot contain it.
_FIGURE_SLOT = re.compile(r'(<div class="figures" data-names="([\w ]*)">).*?(</div>)', re.DOTALL)
_MAIN = re.compile(r"<main>(.*)</main>", re.DOTALL)


def render_page(title: str, body: str, footer: str) -> str:
    """Return a whole page, from the text `title` and `footer` and the HTML `body`."""
    return _load_template().substitute(title=escape(title), body=body, footer=escape(footer))


def extract_body(page: str) -> str:
    """Return the `body` from which `render_page` made `page`."""
    return "".join(_MAIN.findall(page))


def render_text(tag: str, text: str, css_class: str = "") -> str:
    """Return the element `tag` with the content `text`, or nothing if `text` is empty."""
    return text and f'<{tag} class="{css_class}">{escape(text)}</{tag}>'


def render_row(tag: str, cells: Iterable[str], css_class: str = "") -> str:
    """Return a table row whose `cells` are texts in `tag` elements."""
    content = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells)
    return f'<tr class="{css_class}">{content}</tr>'


def render_table(css_class: str, rows: Iterable[str]) -> str:
    """Return a table of the HTML `rows`, which scrolls if it is wider than the screen."""
    return f'<div class="scroll"><table class="{css_class}">{"".join(rows)}</table></div>'


def render_details(summary: str, content: str) -> str:
    """Return the HTML `content`, collapsed under the text `summary`."""
    return f"<details><summary>{escape(summary)}</summary>{content}</details>"


def render_images(figures: Mapping[str, bytes]) -> str:
    """Return an image for each PNG of `figures`, with its name as the alternative text."""
    return "".join(
        f'<img alt="{escape(name)}" src="data:image/png;base64,{b64encode(content).decode()}">'
        for name, content in figures.items()
    )


def render_figure_slot(names: Iterable[str]) -> str:
    """Return the element in which `embed_figures` puts the figures `names`, if there are any."""
    listing = " ".join(names)
    return listing and f'<div class="figures" data-names="{listing}"></div>'


def embed_figures(page: str, figures: Mapping[str, bytes]) -> str:
    """Return `page` with the PNGs of `figures` in their slots, in place of any earlier ones."""

    def fill_slot(slot: re.Match[str]) -> str:
        images = render_images({name: figures[name] for name in slot[2].split() if name in figures})
        return slot[1] + images + slot[3]

    return _FIGURE_SLOT.sub(fill_slot, page)


def render_summary_page(title: str, summary: str, figure_names: Iterable[str]) -> str:
    """Return the report of a run that stored none: its `summary` text and a slot for figures."""
    body = f'<div class="scroll">{render_text("pre", summary)}</div>'
    return render_page(title, body + render_figure_slot(figure_names), "")


@cache
def _load_template() -> Template:
    return Template(files(__package__).joinpath(REPORT_FILE).read_text(encoding="utf-8"))
