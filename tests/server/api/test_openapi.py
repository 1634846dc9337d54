import re
from copy import deepcopy

import msgpack
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from dwellrank_sdk.events import Event
from dwellrank_server.api.routes import router
from tests.server.toy_shop import NOW, SECRET_KEY, on_sqlite, payload, token, visitor

EXAMPLES = 10
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


@on_sqlite
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_schema(ranked):
    document = ranked.get("/openapi.json").json()
    schema = schemathesis.openapi.from_dict(document)
    schema.config.update(base_url=str(ranked.base_url))
    statuses = set()

    @settings(
        max_examples=EXAMPLES,
        derandomize=True,
        deadline=None,
        suppress_health_check=HealthCheck,
        phases=[Phase.generate],
    )
    @given(st.data())
    def explore(operation, mode, data):
        case = data.draw(operation.as_strategy(generation_mode=mode))
        statuses.add(
            case.call_and_validate(
                headers={"Authorization": f"Bearer {SECRET_KEY}"}, checks=CHECKS
            ).status_code
        )

    for result in schema.get_all_operations():
        operation = result.ok()
        for mode in GenerationMode if operation.body else [GenerationMode.POSITIVE]:
            explore(operation, mode)
    assert {200, 422} <= statuses


@on_sqlite
def test_the_pages_load_nothing_from_another_host(client):
    page = client.get("/docs").text
    files = re.findall(r'(?:src|href)="(/.*?)"', page)
    assert "/openapi.json" in page and "//" not in page
    assert files and all(client.get(file).is_success for file in files)
    assert client.get("/redoc").status_code == 404


def bodies(client):
    """Each route that takes a body, with that body's schema from the pages."""
    document = client.get("/openapi.json").json()
    found = []
    for route in router.routes:
        if "POST" in route.methods:
            schema = document["paths"][route.path]["post"]["requestBody"]["content"]["application/json"][
                "schema"
            ]
            found.append((route, document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]))
    return found


@on_sqlite
def test_every_example_in_the_pages_gets_the_described_reply(ranked):
    assert len(bodies(ranked)) == 8
    for route, schema in bodies(ranked):
        [example] = schema["examples"]
        if "token" in example:
            example = example | {"token": token("u1")}
        reply = ranked.post(route.path, json=example).json()
        assert route.response_model.model_validate(reply).model_dump() == reply


ODD = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 2**31, 2**64 - 1, 1e308, float("nan"), "", "\0", "dress-1", b"", bytes(16)]
    )
    | st.sampled_from([msgpack.ExtType(1, b""), payload(visitor(1), seen=["\0"]), NOW, "click", "purchase"])
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["id", "score", "title", "price", b"a"]), inner)
    ),
    max_leaves=6,
)


def test_no_odd_msgpack_value_in_any_field_is_a_server_error(ranked):
    @settings(max_examples=30 * EXAMPLES, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
    @given(st.sampled_from(bodies(ranked)), ODD, st.data())
    def explore(described, value, data):
        route, schema = described
        [body] = deepcopy(schema["examples"])
        name = data.draw(st.sampled_from(list(schema["properties"])))
        if name in ("events", "items", "users") and data.draw(st.booleans()):
            body[name][0][data.draw(st.sampled_from([*body[name][0], *Event._fields]))] = value
        else:
            body[name] = value
        assert ranked.send_to(route.path.removeprefix("/v1/"), **body).status_code < 500

    explore()
    ranked.call("search", query="")
    assert ranked.get("/v1/users/u1").is_success
