"""Watching a trial: the health checks, which `stepcue status` prints, and the staff dashboard."""
