"""Plumbing that the service and the analyses both need: errors, files, progress."""
