"""A page's examples, with what it says that they print."""

import re

_EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)


def examples(path):
    """Each block's language and code, and the `text` block straight after it, if any."""
    return _EXAMPLE.findall(path.read_text())


def check_printed(shown, printed):
    """What a page shows must be in what was printed, in order. Spacing is free, and … stands for anything."""
    rest = " ".join(printed.split())
    for piece in shown.split("…"):
        _, found, rest = rest.partition(" ".join(piece.split())) if piece.strip() else ("", " ", rest)
        assert found, f"the page shows:\n{piece}\nbut the example printed:\n{printed}"
