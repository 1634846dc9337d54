import pytest

from tests.server.toy_shop import APP_KEY, DRESSES, event, payload, served, visitor


@pytest.fixture
def database_url():
    return None


def test_inspecting_a_page_explains_the_scores_that_it_was_served_with(settings, live):
    body = payload(visitor(1), seen=["dress-3"], clicked=["lamp-4"])
    with served(settings, qa=True) as client:
        client.call(
            "events", APP_KEY, visitor=visitor(1), events=[event("impression", request="r", duration_ms=1)]
        )
        cursor = client.call("search", APP_KEY, query="dress", limit=5)["cursor"]
        page = client.call("search", APP_KEY, query="dress", payload=body, cursor=cursor, limit=5)
        scores = {item["id"]: item["score"] for item in page["items"]}
        seen = client.call(
            "inspect",
            APP_KEY,
            query="dress",
            payload=body,
            candidates=list(scores),
            request_id=page["request_id"],
        )
        assert client.metric("ranked_total") == 2
    assert {item["id"]: item["score"] for item in seen["items"]} == pytest.approx(scores, abs=1e-6)
    assert [row["item"] for row in seen["towers"]["click"]] == ["lamp-4"]
    assert seen["payload"]["clicks"][0]["blocks"] == {"price": 2000}
    assert seen["fields"].keys() == {*scores, "dress-3", "lamp-4"}
    assert seen["fields"]["lamp-4"]["title"] == "blue lamp 4"


def test_the_app_key_needs_qa_and_with_no_model_the_towers_are_empty(client):
    asked = {"payload": payload(visitor(1), seen=["dress-3"]), "candidates": DRESSES[:2]}
    assert "--qa" in client.call("inspect", APP_KEY, 403, **asked)["error"]
    seen = client.call("inspect", **asked)
    assert (seen["model"], any(seen["towers"].values())) == (None, False)
    assert seen["payload"]["exposures"][0]["item"] == "dress-3"
