"""The table of named tokens, with which a study's own programs call the API."""

from sqlalchemy import Column, Double, LargeBinary, Table, Text

from service.storage.schema import metadata

named_tokens = Table(
    "named_tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("token_hash", LargeBinary, nullable=False, unique=True),
    Column("scopes", Text, nullable=False),  # with commas
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
)
