"""How a result shows itself: as text, JSON or a page."""
