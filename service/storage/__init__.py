"""The database: its tables, its migrations, and how to read and write it on SQLite and PostgreSQL alike."""
