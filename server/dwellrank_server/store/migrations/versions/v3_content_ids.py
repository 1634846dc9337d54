"""A posted event that had no id gets the one that an import would give it, so that it is known again."""

from collections import Counter
from itertools import product

import sqlalchemy as sa
from alembic import op

from dwellrank_server.store.events import event_key, with_ids

revision = "3"
down_revision = "2"

_POSTED = """
    SELECT timestamp, event, item, shopper, request, query, position, name, duration_ms, value, "order",
        event_id, seq
    FROM events WHERE received IS NOT NULL AND length(event_id) = 15 ORDER BY seq"""
_RENAME = """
    UPDATE events SET event_id = :id, key = :key
    WHERE seq = :seq AND NOT EXISTS (SELECT 1 FROM events WHERE shopper = :shopper AND key = :key)"""


def upgrade() -> None:
    connection, alike, made_up = op.get_bind(), Counter[tuple[object, ...]](), []
    for row in connection.execute(sa.text(_POSTED)):
        time, kind, item, shopper, request, query, *rest = content = tuple(row[:-2])
        alike[content] += 1
        # Schema 2 hashed the event as it was sent, perhaps with no user or no query.
        for user, sent_query in product((shopper, ""), (query, None)):
            sent = (time, kind, item, user, request, sent_query, *rest, None, alike[content])
            if row.event_id == f"{event_key(repr(sent)):015x}":
                made_up.append((*content, None, shopper, row.seq))
                break
    for *_, event_id, shopper, seq in with_ids(made_up):
        values = {"id": event_id, "key": event_key(event_id), "shopper": shopper, "seq": seq}
        connection.execute(sa.text(_RENAME), values)
