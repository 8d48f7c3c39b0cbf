"""A trial table, played against a rehearsal server."""
