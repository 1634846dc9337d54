"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "activations",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seq"),
    )
    op.create_table(
        "bundle_parts",
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("version", "part"),
    )
    op.create_table(
        "erasures",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "events",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("shopper", sa.Text(), nullable=False),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("timestamp", sa.BigInteger(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("request", sa.Text()),
        sa.Column("query", sa.Text()),
        sa.Column("position", sa.BigInteger()),
        sa.Column("name", sa.Text()),
        sa.Column("duration_ms", sa.BigInteger()),
        sa.Column("value", sa.Double()),
        sa.Column("order", sa.Text()),
        sa.Column("event_id", sa.Text()),
        sa.Column("received", sa.BigInteger()),
        sa.Column("engine_rank", sa.BigInteger()),
        sa.Column("engine_score", sa.Double()),
        sa.Column("context", sa.Text()),
        sa.PrimaryKeyConstraint("seq"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "events_history",
        "events",
        ["shopper", "seq"],
        sqlite_where=sa.text("event NOT IN ('impression', 'dwell')"),
        postgresql_where=sa.text("event NOT IN ('impression', 'dwell')"),
    )
    op.create_index("events_once", "events", ["shopper", "key"], unique=True)
    op.create_index(
        "events_order",
        "events",
        ["order", "item", "shopper"],
        sqlite_where=sa.text('"order" IS NOT NULL'),
        postgresql_where=sa.text('"order" IS NOT NULL'),
    )
    op.create_table(
        "items",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("fields", sa.Text(), nullable=False),
        sa.Column("deleted", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_items_revision"), "items", ["revision"])
    op.create_table(
        "links",
        sa.Column("visitor", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("visitor"),
    )
    op.create_index(op.f("ix_links_user"), "links", ["user"])
    op.create_table(
        "models",
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("stored", sa.BigInteger(), nullable=False),
        sa.Column("until", sa.BigInteger(), nullable=False),
        sa.Column("events_mark", sa.BigInteger(), nullable=False),
        sa.Column("items_mark", sa.BigInteger(), nullable=False),
        sa.Column("counted", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("metrics", sa.Text(), nullable=False),
        sa.Column("note", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("version"),
    )
    op.create_table(
        "profiles",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("fields", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "requests",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("timestamp", sa.BigInteger(), nullable=False),
        sa.Column("shopper", sa.Text()),
        sa.Column("query", sa.Text(), nullable=False),
        sa.Column("items", sa.Text(), nullable=False),
        sa.Column("engine_ranks", sa.Text(), nullable=False),
        sa.Column("engine_scores", sa.Text()),
        sa.Column("categories", sa.Text()),
        sa.Column("context", sa.Text()),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.Column("bucket", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_requests_shopper"), "requests", ["shopper"])
