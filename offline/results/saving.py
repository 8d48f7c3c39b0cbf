"""A report's parts as files for a paper."""

import re
import tempfile
from pathlib import Path

import matplotlib.style

from offline.results.content import Report
from offline.results.drawing import pictures
from offline.results.plots import STYLE
from offline.results.provenance import in_words
from offline.tables.writing import write_frame
from stepcue.errors import StepcueError
from stepcue.progress import progress

INDEX = "methods.txt"
_PART = re.compile(r"^(table-\d+\.csv|figure-\d+\.svg|figure-\d+\.pdf)(?:, (figure-\d+\.pdf))?: ", re.M)


def save(report: Report, folder: str | Path) -> None:
    """Write `table-N.csv`, `figure-N.svg`, `figure-N.pdf` and `methods.txt`, in place of any report saved there."""
    folder = Path(folder)
    if not folder.parent.is_dir():
        raise StepcueError(f"cannot write {folder}: there is no folder {folder.parent}")
    folder.mkdir(mode=0o700, exist_ok=True)
    index = folder / INDEX
    earlier = (
        {name for line in _PART.findall(index.read_text("utf-8")) for name in line if name} if index.exists() else set()
    )
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as unfinished:
        _write(report, Path(unfinished))
        names = {path.name for path in Path(unfinished).iterdir()}
        for name in sorted(names - earlier - ({INDEX} if earlier else set())):
            if (folder / name).exists():
                raise StepcueError(f"{folder / name} is not from a saved report, so it is kept; choose another folder")
        for name in earlier - names:  # or a longer report's last plots would pass for this one's
            (folder / name).unlink(missing_ok=True)
        for name in names:
            Path(unfinished, name).chmod(0o600)  # as all files about participants are
            Path(unfinished, name).replace(folder / name)


def _write(report: Report, folder: Path) -> None:
    captions = []
    for number, table in enumerate((table for section in report.sections for table in section.tables), 1):
        frame = table.frame.rename(columns=str).infer_objects()
        mixed = [name for name, values in frame.items() if values.dtype == object]
        write_frame(frame.astype(dict.fromkeys(mixed, "str")), folder / f"table-{number}.csv")
        headers = "; ".join(f"{name} is {table.headers[name]}" for name in frame if name in table.headers)
        captions.append(f"table-{number}.csv: {table.caption}{f' ({headers})' * bool(headers)}")
    with progress("Drawing the plots"), matplotlib.style.context(STYLE):
        for number, (caption, figure) in enumerate(
            (pair for section in report.sections for pair in section.plots()), 1
        ):
            for ending, picture in zip(("svg", "pdf"), pictures(figure, "svg", "pdf"), strict=True):
                (folder / f"figure-{number}.{ending}").write_bytes(picture)
            captions.append(f"figure-{number}.svg, figure-{number}.pdf: {caption}")
    made = [f"{label}: {text}" for label, text in in_words(report.provenance)]
    paragraphs = [report.title, report.conclusion, report.methods, *report.notes, "\n".join(captions), "\n".join(made)]
    (folder / INDEX).write_text("\n\n".join(paragraphs) + "\n", encoding="utf-8")
