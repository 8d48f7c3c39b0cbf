"""The decision service.

`api` answers phones by calling `trial`, which keeps the log in `storage`. `nightly` turns the log into posteriors,
`audit` recomputes everything from it, `monitoring` watches it, and `server` runs it all under gunicorn.
"""
