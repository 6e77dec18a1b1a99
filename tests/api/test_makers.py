"""Who made a token, when it was used, and approvals between tokens."""

import shlex
import sqlite3
from contextlib import closing

from tests.api.listener import Listener, body, read_form
from tests.daemon.rig import node, table
from tests.installation import eventually, noting
from tests.markup import job, plan, serial
from tests.servers.receivers import webhook
from wloadctl.client.connection import local_actor


def listed(site):
    return {each["name"]: each for each in site.json("token", "list")}


def made_by(site, token, name, role="admin", **more):
    return body(site.client(token).post("/api/v1/tokens", json={"name": name, "role": role, **more}), 201)


def test_a_token_has_its_maker_and_its_last_use_which_costs_no_write_each_time(site):
    token = made_by(site, site.tokens["admin"], "reader", "viewer")["token"]
    assert [listed(site)["reader"][key] for key in ("created_by", "last_used_at")] == ["admin", None]
    assert listed(site)["admin"]["created_by"] == local_actor()
    reader = site.client(token)
    assert body(reader.get("/api/v1/whoami"))["makers"] == ["admin", local_actor()]
    assert listed(site)["reader"]["last_used_at"]
    with closing(sqlite3.connect(site.home / "wloadctl.db")) as store:
        before = store.execute("PRAGMA data_version").fetchone()
        assert {reader.get("/api/v1/runs").status_code for _ in range(20)} == {200}
        assert store.execute("PRAGMA data_version").fetchone() == before


def test_no_token_outlasts_the_token_that_makes_it(site):
    brief = site.json("token", "create", "brief", "--role", "admin", "--days", 2)
    laptop = site.laptop(brief["token"])
    assert "no token outlasts" in laptop.refusal("token", "create", "long", "--role", "viewer", "--days", 3)
    assert "expires with the token that made it" in laptop.call("token", "create", "same", "--role", "admin").stderr
    assert listed(site)["same"]["expires_at"] == brief["expires_at"]
    assert made_by(site, brief["token"], "short", days=1)["expires_at"] < brief["expires_at"]


def test_revoking_a_maker_lists_what_it_made_and_made_by_ends_all_of_that(site):
    child = made_by(site, site.token("lead", "admin"), "child")["token"]
    grandchild = site.client(made_by(site, child, "grandchild")["token"])
    said = site.call("token", "revoke", "lead").stderr
    assert "child, grandchild; `wloadctl token revoke --made-by lead`" in said
    assert site.json("token", "revoke", "child")["made"] == ["grandchild"]
    assert grandchild.get("/api/v1/runs").status_code == 200
    assert site.laptop(site.tokens["admin"]).out("token", "revoke", "--made-by", "lead") == "revoked grandchild"
    assert grandchild.get("/api/v1/runs").status_code == 401 and "operator" in listed(site)
    assert site.read("audit", limit=1)[0]["detail"] == "grandchild, made by lead"
    assert "no valid token" in site.refusal("token", "revoke", "--made-by", "lead")
    assert all(
        "or else --made-by" in site.refusal("token", "revoke", *words) for words in ([], ["a", "--made-by", "b"])
    )
    assert site.admin.delete("/api/v1/tokens").status_code == 422


def test_whoami_login_and_logout_with_no_provider(site):
    laptop = site.laptop(site.out("token", "create", "fin", "--role", "operator", "--plans", "fin_*"))
    laptop.environment["XDG_CONFIG_HOME"] = str(laptop.folder)
    assert "operator of fin_*" in laptop.out("whoami") and site.json("whoami")["name"] == local_actor()
    assert "has no [web.oidc]" in laptop.refusal("login") and "--url" in site.refusal("login")
    assert "have not signed in" in laptop.refusal("logout")
    assert body(site.viewer.delete("/api/v1/whoami")) is False and site.read("whoami")["name"] == "viewer"
    assert site.client().get("/signin/provider").status_code == 403


def test_the_alert_has_a_link_and_a_command_which_only_another_listed_token_can_use(tmp_path):
    with webhook() as hook, closing(Listener(tmp_path, table("notify.ops", url=hook.url))) as site:
        site.open_for_business()
        tokens = site.tokens | {"checker": site.token("checker", "operator"), "own": site.issue("own", "operator")}
        site.put_plan("pay", serial("all", noting("pay & co", approvers="admin,own,checker,viewer")))
        site.laptop(tokens["admin"]).call("trigger", "pay")
        text = eventually(lambda: hook.messages)[0]
        said = dict(line.split(": ", 1) for line in text.splitlines() if line)
        assert "pay &amp; co" in site.viewer.get(said["To see what it is for"]).text
        words = shlex.split(said["To approve it"])[1:]
        for name, why in (("admin", "ran `trigger`"), ("own", "a token of admin"), ("operator", "not one of")):
            laptop = site.laptop(tokens[name])
            assert why in laptop.refusal(*words)
            assert why in laptop.out("repair", "approve", "1/pay & co", "--reason", "x", code=1)
        assert "takes the role operator" in site.laptop(tokens["viewer"]).refusal(*words)
        assert "not one of" in site.refusal(*words) and site.journal == []
        checker = site.laptop(tokens["checker"])
        assert "needs a reason" in checker.refusal(*words[:-1], " ")
        checker.call(*words[:-1], "totals agree")
        assert site.finish(1)["state"] == "succeeded" and "by checker: totals agree" in site.out("status", 1)
        (line,) = site.read("audit", action="approve")
        assert (line["actor"], line["reason"], line["node"]) == ("checker", "totals agree", "pay & co")


def test_a_form_approves_nothing_that_the_plan_has_changed_since_its_preview(site):
    change = serial(
        "side",
        noting("gate", "until [ -e go ]; do sleep 0.05; done"),
        "<modivarv><para>varname=A,varvalue=2</para></modivarv>",
    )
    root = f"<parallel><name>all</name>{change}{job('pay', 'echo $(A)', approvers='signer')}</parallel>"
    run = site.begin("moving", plan("moving", root, {"A": "1"}))
    eventually(lambda: node(site, run, "pay")["awaiting"])
    signer = site.client(site.token("signer", "operator"))
    send = read_form(signer, f"/runs/{run}/approve?node=pay")
    site.write("go", "")
    eventually(lambda: "asked again" in node(site, run, "pay")["reason"])
    refused = send(reason="A is 1")
    assert refused.status_code == 409 and "A=2" in refused.text and node(site, run, "pay")["awaiting"] == "approval"
    send = read_form(signer, f"/runs/{run}/approve?node=pay")
    assert send(reason="A is 2").status_code == 303 and site.finish(run)["state"] == "succeeded"


def test_setting_a_variable_or_backfilling_bars_a_token_too(site):
    site.put_plan("barred", plan("barred", job("pay", approvers="setter,operator"), {"A": "1"}))
    setter = site.token("setter", "operator")
    (made,) = site.laptop(site.tokens["operator"]).json("backfill", "barred", "--from", "20260101", "--to", "20260101")
    site.laptop(setter).call("var", "set", "--run", made["run"], "A", "2")
    eventually(lambda: node(site, made["run"], "pay")["awaiting"])
    for client, act in ((site.operator, "backfill"), (site.client(setter), "var set")):
        answer = client.post(f"/api/v1/runs/{made['run']}/approve", json={"node": "pay", "reason": "x"})
        assert f"ran `{act}`" in body(answer, 403)["error"]


def test_so_does_storing_a_value_for_the_plan_before_the_run(site):
    site.put_plan("stored", plan("stored", job("pay", "echo $(ACCOUNT)", approvers="storer"), {"ACCOUNT": "ours"}))
    laptop = site.laptop(site.token("storer", "operator"))
    laptop.call("var", "set", "stored", "ACCOUNT", "mine")
    run = site.begin("stored")
    eventually(lambda: node(site, run, "pay")["awaiting"])
    assert "storer stored the value of ACCOUNT" in laptop.refusal("approve", run, "pay", "--reason", "x")
