"""How a result shows itself: as text, as JSON, as a page, and as files for a paper."""

from offline.results.content import Section, Table
from offline.results.provenance import recorded
from offline.results.result import Result

__all__ = ["Result", "Section", "Table", "recorded"]
