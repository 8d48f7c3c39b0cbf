"""The service under load, on SQLite and PostgreSQL. It needs `wrk` and PostgreSQL's binaries."""
