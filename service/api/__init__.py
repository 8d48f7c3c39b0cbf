"""The HTTP API. `routing` does what every route needs, so that a view only parses, calls `trial` and presents."""
