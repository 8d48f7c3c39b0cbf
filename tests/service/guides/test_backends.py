from tests.printed import check_printed, examples
from tests.service.guides.test_pages import ROOT, pytestmark, run, server  # noqa: F401


def test_the_page_for_backends(server):  # noqa: F811
    blocks = examples(ROOT / "docs/backends.md")
    check_printed("…".join(shown for _, _, shown in blocks), run("".join(code for _, code, _ in blocks), server))
