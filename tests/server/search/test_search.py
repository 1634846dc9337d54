import shutil

import pytest

from dwellrank_server.search import index
from dwellrank_server.settings import Settings
from dwellrank_server.store import catalogue
from dwellrank_server.store.database import Store
from tests.server import toy_shop
from tests.server.toy_shop import APP_KEY, DRESSES, ITEMS, SECRET_KEY, on_sqlite, payload, served, visitor
from tests.server.waiting import eventually

TITLES = {
    "dress": "Summer dress",
    "dresses": "Two DRESSES, one battery",
    "cafe": "Café crème mug",
    "qipao": "红色 真丝 连衣裙",
    "shoes": "红色运动鞋",
    "sign": 'Sign: "AND OR NOT" (steel)',
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    with served(
        Settings(home=tmp_path_factory.mktemp("home"), app_key=APP_KEY, secret_key=SECRET_KEY)
    ) as client:
        items = [{"id": item, "title": title} for item, title in TITLES.items()]
        client.call(
            "items", items=[*items, {"id": 7, "title": "Cup", "brand": "Acme", "tags": ["mug", "gift"]}]
        )
        yield lambda query: [item["id"] for item in client.call("search", APP_KEY, query=query)["items"]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("dress", ["dress", "dresses"]),
        ("summer dresses", ["dress"]),
        ("batteries", ["dresses"]),
        ("CAFE creme", ["cafe"]),
        ("ｃａｆé", ["cafe"]),
        ("连衣裙", ["qipao"]),
        ("红色连衣裙", ["qipao"]),
        ("鞋", ["shoes"]),
        ("acme gifts", ["7"]),
        ("mug", ["cafe", "7"]),
        ("summer dress zzzz", ["dress"]),
        ("zzzz", []),
    ],
)
def test_plurals_accents_chinese_and_other_columns_are_found(found, query, expected):
    assert found(query) == expected


def test_with_no_item_that_has_every_word_any_word_will_do(found):
    assert set(found("summer cup")) == {"dress", "7"}


def test_quotes_and_operators_are_just_text(found):
    assert found("AND OR NOT") == ["sign"]
    for query in ('"summer', "-summer", "title:summer", "summer*", "(summer^9 \\", "summer\0", "summer';--"):
        assert found(query) == ["dress"]
    assert found("*") == found("%") == []


def test_an_empty_query_lists_the_catalogue(found):
    assert len(found(" ")) == len(TITLES) + 1


@on_sqlite
def test_ids_of_any_length_come_back_exactly(client):
    ids = ["a", "8 bytes!", "nine byte", "a red 连衣裙 across pieces ", "é" * 128]
    client.call("items", items=[{"id": item, "title": "zebra"} for item in ids])
    page = client.call("search", APP_KEY, query="zebra")
    assert sorted(item["id"] for item in page["items"]) == sorted(ids)


def pages(clients, limit, between=lambda: None):
    cursor, shown = None, []
    for turn in range(100):
        body = payload(visitor(1), seen=shown[-20:], clicked=shown[-2:])
        client = clients[turn % len(clients)]
        page = client.call("search", APP_KEY, query="dress", payload=body, cursor=cursor, limit=limit)
        assert page["items"]
        shown += [item["id"] for item in page["items"]]
        if not (cursor := page["cursor"]):
            break
        between()
    return shown


@on_sqlite
def test_paging_never_repeats_or_skips_although_each_page_is_ranked_afresh(settings, live):
    with served(settings, search_depth=10) as client:
        shown = pages([client], limit=5)
        first = client.call("search", query="dress")
    assert sorted(shown) == sorted(DRESSES)
    assert (first["total"], len(first["items"]), first["model"]) == (45, 20, live)
    assert {"id": first["items"][0]["id"], **first["items"][0]["fields"]} in ITEMS


def test_paging_holds_while_the_catalogue_changes(client):
    changing = iter(ITEMS)
    shown = pages(
        [client], 7, lambda: client.call("items", items=[next(changing) | {"title": "a longer dress title"}])
    )
    assert sorted(shown) == sorted(DRESSES)


@on_sqlite
def test_a_cursor_is_refused_for_another_query(client):
    cursor = client.call("search", query="dress")["cursor"]
    assert client.call("search", query=" DRESS", cursor=cursor)["items"]
    for bad in (
        {"query": "lamp", "cursor": cursor},
        {"query": "dress", "cursor": cursor[:-8]},
        {"cursor": "é"},
    ):
        assert "cursor" in client.call("search", status=422, **bad)["error"]


def test_catalogue_changes_reach_search_from_the_api_and_from_another_process(client, store):
    def ids(query):
        return [item["id"] for item in client.call("search", query=query)["items"]]

    reply = client.call("items", items=[{"id": "dress-1", "title": "Kettle"}], delete=["lamp-7", "nothing"])
    assert reply == {"changed": 1, "deleted": 1}
    assert (ids("kettle"), ids("7")) == (["dress-1"], ["dress-7"])
    assert client.call("search", query="")["total"] == len(ITEMS) - 1
    with store.writing() as connection:
        catalogue.put_items(connection, [item for item in ITEMS if item["id"] == "lamp-7"])
    eventually(lambda: "lamp-7" in ids("7"))


def test_an_index_that_is_damaged_or_from_another_store_is_rebuilt(tmp_path):
    settings = Settings(home=tmp_path, app_key=APP_KEY, secret_key=SECRET_KEY)
    with served(settings) as client:
        client.call("items", items=[{"id": "old", "title": "dress"}])
    (tmp_path / "store.db").unlink()
    with Store(settings) as store:
        toy_shop.stock(store)
    for damage in (lambda _: None, lambda folder: (folder / "meta.json").write_text("junk"), shutil.rmtree):
        damage(tmp_path / index.FOLDER)
        with served(settings) as client:
            assert client.call("search", query="dress")["total"] == len(DRESSES)
