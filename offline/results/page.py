"""A result as one self-contained HTML page."""

import base64
import io
from pathlib import Path

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from offline.results.plots import STYLE
from offline.results.result import Result
from offline.results.text import cell
from stepcue.files import replacing
from stepcue.progress import progress

MAX_ROWS = 500


def write_page(result: Result, path: str | Path) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("offline.results", "."), autoescape=True)
    templates.filters["cell"] = cell
    with progress("Drawing the report"), matplotlib.style.context(STYLE):
        figures = [(caption, _png(figure), figure.get_figwidth() > 7) for caption, figure in result.figures()]
    page = templates.get_template("page.html").render(result=result, figures=figures, max_rows=MAX_ROWS)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")


def _png(figure: Figure) -> str:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=130)
    return base64.b64encode(picture.getvalue()).decode()
