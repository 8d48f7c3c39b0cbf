"""The warm-up draws that Stan saves above the real ones."""

import math
import re
from itertools import takewhile
from pathlib import Path

from stepcue.errors import StepcueError
from stepcue.files import read_text

_SETTINGS_WITHIN = 1 << 16  # bytes
_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(\w+)")
_HAS_NUMBER = re.compile(r"""(^|[,;\t]) ?"?[-+−]?[.,]?\d""")


def warm_up_rows(path: str | Path) -> int:
    """How many rows of a file of CmdStan or RStan were drawn while the sampler was still adapting. Else 0."""
    with Path(path).open("rb") as file:  # the settings are ASCII, which this leaves whole in UTF-16 too
        settings = dict(_SETTING.findall(file.read(_SETTINGS_WITHIN).replace(b"\0", b"").decode("ascii", "ignore")))
    if settings.get("save_warmup", "").lower() not in ("1", "true"):
        return 0
    before, marked, _ = read_text(path).partition("# Adaptation terminated")
    if marked:
        lines = (line for line in reversed(before.splitlines()) if line.strip(' \t,;"'))
        return len(list(takewhile(_HAS_NUMBER.search, lines)))
    try:  # with adaptation switched off, nothing marks the end of the warm-up
        return math.ceil(int(settings.get("num_warmup") or settings["warmup"]) / int(settings.get("thin", 1)))
    except KeyError, ValueError, ZeroDivisionError:
        raise StepcueError(f"{path} was saved with its warm-up, and does not say how long that was") from None
