"""The first schema that was released. Migrations start from it."""

revision = "2"
down_revision = None
