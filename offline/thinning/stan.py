"""The warm-up draws that Stan saves above the real ones."""

import math
import re
from pathlib import Path

from stepcue.errors import StepcueError

_SETTING = re.compile(rb"#\s*(\w+)\s*=\s*(\w+)")


def warm_up_rows(path: str | Path) -> int:
    """How many rows of a file of CmdStan or RStan were drawn while the sampler was still adapting. Else 0."""
    settings: dict[bytes, bytes] = {}
    rows = -1  # the header is none
    with Path(path).open("rb") as file:
        for line in file:
            # What follows needs only ASCII, which this leaves whole in UTF-16 too.
            line = line.replace(b"\0", b"").strip(b'\xef\xbb\xbf\xff\xfe \t\r\n",;')
            if line.startswith(b"# Adaptation terminated"):
                return max(rows, 0)
            if line.startswith(b"#"):
                settings |= dict(_SETTING.findall(line))
            elif line:
                rows += 1
                if rows > 0 and settings.get(b"save_warmup", b"").lower() not in (b"1", b"true"):
                    return 0
    # With adaptation switched off, nothing marks the end of the warm-up.
    try:
        count = int(settings.get(b"num_warmup") or settings[b"warmup"]) if rows > 0 else 0
        return math.ceil(count / int(settings.get(b"thin", 1)))
    except (KeyError, ValueError, ZeroDivisionError):
        raise StepcueError(f"{path} was saved with its warm-up, and does not say how long that was") from None
