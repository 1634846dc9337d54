"""When each link was made. One from before this counts as always having been there."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("links", sa.Column("since", sa.BigInteger(), nullable=False, server_default="0"))
