"""Earlier versions of items and profiles, a request's top score, and what retention has removed."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_index("events_all", "events", ["shopper", "seq"])
    op.add_column("requests", sa.Column("top_score", sa.Double))
    for table, versions in (("items", "item_versions"), ("profiles", "profile_versions")):
        op.add_column(table, sa.Column("since", sa.BigInteger, nullable=False, server_default="0"))
        op.create_table(
            versions,
            sa.Column("id", sa.Text, primary_key=True),
            sa.Column("until", sa.BigInteger, primary_key=True, index=True),
            sa.Column("since", sa.BigInteger, nullable=False),
            sa.Column("fields", sa.Text, nullable=False),
        )
    one = sa.Column("one", sa.Integer, primary_key=True, autoincrement=False)
    op.create_table("expiry", one, sa.Column("until", sa.BigInteger, nullable=False))
