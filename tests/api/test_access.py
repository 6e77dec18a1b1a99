import re
import sqlite3
from contextlib import closing

import pytest

from tests.api.listener import body
from tests.markup import job, serial

ADMIN_ONLY = {
    *(
        "load",
        "unload",
        "rollback",
        "run_file",
        "check",
        "reload",
        "doctor",
        "check_runtimes",
        "prune",
        "test_channels",
    ),
    *("list_tokens", "create_token", "revoke_token", "revoke_made", "simulate_estate"),
}
ONLY_COMPUTE = {"simulate", "evaluate"}
OF_ONESELF = {"sign_out"}
SAME_ORIGIN = {"sec-fetch-site": "same-origin"}


@pytest.fixture(scope="module")
def operations(site):
    """The name, method and an address of each."""
    return [
        (operation["operationId"], method, re.sub(r"\{\w+\}", "nothing", path))
        for path, methods in body(site.viewer.get("/openapi.json"))["paths"].items()
        for method, operation in methods.items()
        if path != "/healthz"
    ]


def signed_in(site, token):
    browser = site.client()
    assert browser.post("/signin", data={"token": token}).status_code == 303
    return browser


def test_only_health_and_signing_in_need_no_token(site, operations):
    pages = ["/", "/runs/1", "/runs/1/log?job=a", "/search?q=a", "/openapi.json", "/static/monitor.js", "/no/such/page"]
    for stranger in (site.client(), site.client("wlt_made_up")):
        for _, method, address in [*operations, *(("", "get", page) for page in pages)]:
            response = stranger.request(method, address)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), address
        assert body(stranger.get("/healthz")) == {"status": "ok"}
        assert stranger.get("/signin").status_code == 200


def test_each_operation_takes_its_role(site, operations):
    for name, method, address in operations:
        is_reading = name not in ADMIN_ONLY and (method == "get" or name in ONLY_COMPUTE | OF_ONESELF)
        refused = [client.request(method, address).status_code == 403 for client in (site.viewer, site.operator)]
        assert refused == [not is_reading, name in ADMIN_ONLY], name


def test_the_forms_take_their_roles_too(site):
    for address in (
        "/runs/1/resume",
        "/runs/1/variable?name=A",
        "/plans/a/trigger",
        "/event?name=a&date=20270104",
        "/mend",
    ):
        assert site.viewer.get(address).status_code == site.viewer.post(address).status_code == 403
    for address in ("/plans/a/load", "/plans/a/rollback"):
        assert site.operator.get(address).status_code == site.operator.post(address).status_code == 403


def test_an_operator_can_name_neither_a_file_nor_an_environment(site):
    site.put_plan("tame", serial("root", job("a")))
    file = str(site.folder / "tame.xml")
    for extra in ({"environment": {"A": "1"}}, {"target": file}, {"local": True}):
        assert site.operator.post("/api/v1/plans/tame/runs", json=extra).status_code == 422
    for address in ("/api/v1/plans/{}/runs", "/plans/{}/trigger"):
        assert site.operator.post(address.format(file.replace("/", "%2F"))).status_code == 404
    assert site.admin.post("/api/v1/runs", json={"target": file, "environment": {}}).status_code == 422
    assert body(site.admin.post("/api/v1/runs", json={"target": file}))["trigger"] == "file"


def test_a_token_is_stored_hashed_and_ends_with_its_sessions_when_revoked(site):
    token = site.token("hook", "operator")
    program, browser = site.client(token), signed_in(site, token)
    assert program.get("/api/v1/runs").status_code == browser.get("/api/v1/runs").status_code == 200
    assert not any(token.encode() in path.read_bytes() for path in site.home.rglob("*") if path.is_file())
    assert token not in str(browser.cookies.jar) + (listed := site.out("token", "list"))
    assert re.search(r"hook +operator", listed)
    assert "already" in site.refusal("token", "create", "hook", "--role", "viewer")
    site.call("token", "revoke", "hook")
    site.issue("hook", "operator")
    assert program.get("/api/v1/runs").status_code == browser.get("/api/v1/runs").status_code == 401
    assert [audit_entry["action"] for audit_entry in site.read("audit", limit=3)] == [
        "token create",
        "token revoke",
        "token create",
    ]


def test_a_token_expires(site):
    program = site.client(site.out("token", "create", "brief", "--role", "viewer", "--days", 1))
    assert program.get("/api/v1/runs").status_code == 200
    with closing(sqlite3.connect(site.home / "wloadctl.db")) as database, database:
        database.execute("UPDATE tokens SET expires_at = expires_at - 86401 WHERE name = 'brief'")
    assert program.get("/api/v1/runs").status_code == 401


def test_a_link_signs_in_once(site):
    link, owner, latecomer = site.out("web", "--role", "viewer"), site.client(), site.client()
    secret = link.partition("=")[2]
    assert site.client(secret).get("/").status_code == 401
    assert latecomer.post("/signin", data={"token": secret}).status_code == 401
    cookie = owner.get(link).headers["set-cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie
    assert owner.get("/").status_code == 200
    assert owner.get("/api/v1/tokens").status_code == 403
    assert latecomer.get(link).status_code == latecomer.get("/").status_code == 401
    assert site.client(secret).get("/").status_code == 401
    assert latecomer.get("/signin", params={"link": site.tokens["viewer"]}).status_code == 401


def test_signing_out_ends_that_session_on_the_server_and_no_other(site):
    leaving, staying = (signed_in(site, site.tokens["viewer"]) for _ in range(2))
    [(name, value)] = leaving.cookies.items()
    assert leaving.post("/signout", headers={"origin": site.url}).status_code == 303
    assert site.client().get("/", headers={"cookie": f"{name}={value}"}).status_code == 401
    assert staying.get("/").status_code == 200


def test_an_edited_cookie_is_no_session(site):
    [(name, value)] = signed_in(site, site.tokens["viewer"]).cookies.items()
    digest, ends, signature = value.split(".")
    for edited in (f"{digest}.9{ends}.{signature}", f"{digest}.{ends}", digest, "", "a.b.c"):
        assert site.client().get("/", headers={"cookie": f"{name}={edited}"}).status_code == 401


@pytest.mark.parametrize(
    ("onward", "place"),
    [("/runs?plan=a", "/runs?plan=a"), ("//example.org", "/"), ("/\\example.org", "/"), ("https://example.org", "/")],
)
def test_signing_in_leads_only_to_our_own_pages(site, onward, place):
    response = site.client().post("/signin", data={"token": site.tokens["viewer"], "onward": onward})
    assert response.headers["location"] == place


def test_a_session_acts_only_from_our_own_pages(site):
    browser = signed_in(site, site.tokens["operator"])

    def status(headers):
        return browser.post("/api/v1/events", json={"name": "e"}, headers=headers).status_code

    others = [{"sec-fetch-site": "cross-site"}, {"sec-fetch-site": "same-site"}, {}]
    others += [{"origin": origin} for origin in ("https://example.org", "http://127.0.0.1:1", "null")]
    assert [status(headers) for headers in others] == [403] * 6
    assert status(SAME_ORIGIN) == status({"origin": site.url}) == 200


def test_a_host_that_is_not_ours_is_refused(site):
    for host, status in (("example.org", 400), ("127.0.0.1.example.org", 400), (f"localhost:{site.port}", 200)):
        assert site.viewer.get("/api/v1/runs", headers={"host": host}).status_code == status


def test_a_large_request_is_refused_whether_or_not_it_says_its_length(site):
    large = b" " * (1 << 20) + b"{}"
    for content in (large, iter([large[:1000], large[1000:]])):
        assert "at most" in body(site.operator.post("/api/v1/events", content=content), 413)["error"]
    assert site.client().post("/signin", data={"token": "x" * 5000}).status_code == 413


def test_every_answer_has_the_strict_policy(site):
    for response in (site.viewer.get("/"), site.viewer.get("/runs/99"), site.client().get("/api/v1/runs")):
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert response.headers["x-content-type-options"] == "nosniff"
