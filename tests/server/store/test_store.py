from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from dwellrank_server.errors import StoreUnavailableError, UserError
from dwellrank_server.settings import Settings
from dwellrank_server.store import catalogue, tables
from dwellrank_server.store.database import Store, insert
from tests.server.waiting import free_port

COLUMNS = ("shopper", "key", "timestamp", "event", "item")


def add_clicks(store, keys, shopper="ann"):
    with store.writing() as connection:
        return insert(connection, tables.events, COLUMNS, [(shopper, key, 1, "click", "a") for key in keys])


def test_a_store_from_a_newer_version_is_refused(store, settings):
    with store.writing() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(UserError, match="Upgrade dwellrank"):
        Store(settings)


def test_a_key_is_stored_once_for_each_shopper(store):
    assert add_clicks(store, [*range(600), 5]) == 600
    assert add_clicks(store, range(590, 610)) == 10
    assert add_clicks(store, range(3), shopper="bob") == 3


def test_a_failed_write_leaves_nothing(store):
    with pytest.raises(ZeroDivisionError), store.writing() as connection:
        catalogue.put_items(connection, [{"id": "a"}])
        raise ZeroDivisionError
    with store.reading() as connection:
        assert tables.mark(connection) == (0, 0)


def test_a_reader_keeps_its_snapshot(store):
    add_clicks(store, [1])
    with store.reading() as connection:
        before = tables.mark(connection)
        add_clicks(store, [2])
        assert tables.mark(connection) == before


def test_a_deleted_event_never_lends_its_number_to_another(store):
    add_clicks(store, [1])
    with store.writing() as connection:
        before = tables.mark(connection).events
        connection.execute(tables.events.delete())
    add_clicks(store, [2])
    with store.reading() as connection:
        assert tables.mark(connection).events > before


def test_writers_take_turns(store):
    def write():
        with store.writing(wait=0.05):
            pass

    with store.writing(), ThreadPoolExecutor() as pool, pytest.raises(StoreUnavailableError, match="lock"):
        pool.submit(write).result()


def test_only_a_changed_item_gets_a_new_revision(store):
    with store.writing() as connection:
        assert catalogue.put_items(connection, [{"id": "a", "price": 1, "brand": "x"}, {"id": "b"}]) == 2
        before = tables.mark(connection).items
        assert (
            catalogue.put_items(connection, [{"brand": "x", "id": "a", "price": 1}, {"id": "b", "n": 1}]) == 1
        )
        changed = connection.scalars(sa.select(tables.items.c.id).where(tables.items.c.revision > before))
        assert list(changed) == ["b"]


def test_a_junk_file_is_named(tmp_path):
    (tmp_path / "store.db").write_text("junk" * 100)
    with pytest.raises(UserError, match=r"store\.db is unavailable: file is not a database"):
        Store(Settings(home=tmp_path))


def test_an_unreachable_database_is_named_without_its_password(tmp_path):
    url = f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/shop"
    with pytest.raises(UserError, match="unavailable") as raised:
        Store(Settings(home=tmp_path, database_url=url))
    assert "hunter2" not in str(raised.value)


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("DWELLRANK_HOLDOUT", "10")
    with pytest.raises(UserError, match=r"DWELLRANK_HOLDOUT: .* less than or equal to 1"):
        Settings()
