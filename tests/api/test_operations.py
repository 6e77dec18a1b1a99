import json
from concurrent.futures import ThreadPoolExecutor

from prometheus_client.parser import text_string_to_metric_families

from tests.api.listener import body
from tests.installation import eventually, gated, states
from tests.markup import job, parallel, plan, serial, tag


def test_a_run_is_the_same_json_as_the_command_prints(site):
    site.put_plan("same", serial("root", job("a"), job("b", "exit 3")))
    response = site.operator.post("/api/v1/plans/same/runs")
    number = body(response, 201)["run"]
    site.finish(number)
    run = body(site.viewer.get(response.headers["location"]))
    assert run == site.json("status", number)
    assert states(run) == {"root": "failed", "a": "succeeded", "b": "failed"}


def test_a_repeated_webhook_starts_one_run(site):
    site.put_plan("hook", serial("root", job("a")))

    def send(key):
        return site.operator.post("/api/v1/plans/hook/runs", headers={"idempotency-key": key})

    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(send, ["delivery-1"] * 6))
    assert sorted(each.status_code for each in responses) == [200] * 5 + [201]
    assert len({each.json()["run"] for each in responses}) == len(site.read("runs", plan="hook")) == 1
    assert send("delivery-2").status_code == 201
    other = site.operator.post(
        "/api/v1/plans/hook/runs", headers={"idempotency-key": "delivery-1"}, json={"date": "20260101"}
    )
    assert (other.status_code, other.json()["code"]) == (409, "key_reused")


def test_lists_are_paged_by_link_headers(site):
    for name in ("paged1", "paged2", "paged3"):
        site.put_plan(name, serial("root", tag("nulljob", "a")))
    numbers = [site.begin("paged1") for _ in range(5)]

    def everything(address):
        response = site.admin.get(address)
        found = body(response)
        assert len(found) <= 2
        return found + (everything(response.links["next"]["url"]) if response.links else [])

    assert [run["run"] for run in everything("/api/v1/runs?plan=paged1&limit=2")] == numbers[::-1]
    for name, key in (("plans", "plan"), ("audit", "id"), ("tokens", "name")):
        whole = body(site.admin.get(f"/api/v1/{name}?limit=1000"))
        assert [each[key] for each in everything(f"/api/v1/{name}?limit=2")] == [each[key] for each in whole]


def test_a_failed_run_is_previewed_and_resumed_in_the_name_of_the_token(site):
    tree = serial("root", job("a"), job("b", "test $(OK) = Y"), job("c"))
    number = site.begin("mend", plan("mend", tree, {"OK": "N"}))
    site.finish(number)
    assert "b in run" in site.read(f"runs/{number}/why")["causes"][0]["chain"][-1]
    preview = body(site.operator.post(f"/api/v1/runs/{number}/resume", json={"dry_run": True}))
    assert [node["name"] for node in preview["would_run"]] == ["b", "c"]
    assert site.read(f"runs/{number}")["state"] == "failed"
    body(site.operator.put(f"/api/v1/runs/{number}/variables/OK", json={"value": "Y"}))
    body(site.operator.post(f"/api/v1/runs/{number}/resume", json={"reason": "mended"}))
    assert site.finish(number)["state"] == "succeeded"
    audit_entry = site.json("audit", number)[0]
    assert (audit_entry["actor"], audit_entry["action"], audit_entry["reason"]) == ("operator", "resume", "mended")


def test_waiting_gives_up_after_its_timeout(site):
    number = site.begin("slow", serial("root", gated("slow")))
    assert site.read(f"runs/{number}/wait", timeout=0)["passed"] is None
    site.open("slow")
    assert site.read(f"runs/{number}/wait", job="slow", timeout=60)["passed"] is True


def test_refusals_have_a_status_and_say_what_is_wrong(site):
    site.finish(number := site.begin("done", serial("root", job("a"))))
    assert "did you mean done?" in body(site.operator.post("/api/v1/plans/dome/runs"), 404)["error"]
    assert "nothing to resume" in body(site.operator.post(f"/api/v1/runs/{number}/resume"), 409)["error"]
    assert "body.date" in body(site.operator.post("/api/v1/plans/done/runs", json={"date": "soon"}), 422)["error"]
    assert "not a date" in body(site.viewer.get("/api/v1/runs/done@never"), 400)["error"]
    assert "NUL" in body(site.viewer.get("/api/v1/runs/a%00b"), 400)["error"]


def test_a_log_read_in_pieces_is_whole_and_masked(site):
    site.write("home/secrets/PASSWORD", "hunter2hunter2\n")
    command = "echo $(secret('PASSWORD')); printf 'hunter2\\033[31mhunter2\\n'; yes 账本ab | head -n 70000"
    site.finish(number := site.begin("talk", serial("root", job("a", command))))
    pieces = [site.read(f"runs/{number}/log", job="a", offset=0)]
    while pieces[-1]["more"]:
        pieces.append(site.read(f"runs/{number}/log", job="a", offset=pieces[-1]["next_offset"]))
    whole = "***\n***\n" + "账本ab\n" * 70000
    assert len(pieces) == 3
    assert ["".join(piece["output"] for piece in pieces)] == [whole]
    assert [site.viewer.get(f"/runs/{number}/log?job=a").text] == [whole]
    assert site.read(f"runs/{number}/log", job="a", tail=2)["output"] == "账本ab\n" * 2
    for address in (f"/api/v1/runs/{number}/node?name=a", f"/runs/{number}/node?name=a", f"/runs/{number}"):
        assert "hunter2hunter2" not in site.viewer.get(address).text


def test_a_download_is_the_bytes(site):
    site.finish(
        number := site.begin("bytes", job("a", r"printf '\377\304\277\r\n50%%\r\033[31m\0'", logencoding="GBK"))
    )
    assert site.viewer.get(f"/runs/{number}/log?job=a").content == b"\xff\xc4\xbf\r\n50%\r\x1b[31m\0"


def test_the_output_of_a_failure_is_masked_and_readable_wherever_it_is_shown(site):
    site.write("home/secrets/PASSWORD", "hunter2hunter2\n")
    command = "echo WLOADCTL_JOB_RETMSG=$(secret('PASSWORD')); printf 'bad \\377 as %s' $(secret('PASSWORD')); exit 1"
    site.finish(number := site.begin("leaky", job("a", command)))
    for view in ("", "/summary", "/why", "/node?name=a", "/log?job=a"):
        assert "hunter2" not in str(body(site.viewer.get(f"/api/v1/runs/{number}{view}")))
    assert site.read(f"runs/{number}/log", job="a")["output"].endswith("as ***")
    pages = [site.viewer.get(address).text for address in ("/", f"/runs/{number}", f"/runs/{number}/node?name=a")]
    assert "as ***" in "".join(pages) and "hunter2" not in "".join(pages)


def test_metrics_tell_of_plans_and_queues(site):
    site.finish(site.begin("sick", serial("root", job("a", "false", deadline="1h"))))
    busy = site.begin("busy", parallel("root", *(gated(f"busy{n}") for n in range(10))))
    eventually(lambda: site.read("queues")["queues"][0]["used"] == 8)
    families = text_string_to_metric_families(site.viewer.get("/metrics").text)
    samples = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert all(name.startswith("wloadctl_") for name, *_ in samples)
    assert samples["wloadctl_engine_up",] == 1
    assert samples["wloadctl_plan_last_run_state", "sick", "failed"] == 1
    assert [samples["wloadctl_deadlines", "a", "sick", result] for result in ("met", "open")] == [0, 1]
    assert samples["wloadctl_queue_slots_used", "default"] == 8
    assert samples["wloadctl_queue_waiting_jobs", "default"] == 2
    body(site.operator.post(f"/api/v1/runs/{busy}/cancel"))
    assert site.finish(busy)["state"] == "cancelled"


def test_the_api_and_the_command_refuse_in_the_same_words_with_the_same_code(site):
    site.put_plan("strict", serial("root", job("a")))
    by_command = json.loads(site.call("trigger", "strict", "--date", "soon", "--json", code=2).stderr)
    by_api = body(site.operator.post("/api/v1/plans/strict/runs", json={"date": "soon"}), 422)
    assert by_api == {"error": f"body.date: {by_command['error']}", "code": by_command["code"]}
    assert body(site.viewer.post("/api/v1/plans/strict/runs"), 403)["code"] == "forbidden"
    assert body(site.client().get("/api/v1/runs"), 401)["code"] == "unauthenticated"


def test_any_change_takes_an_idempotency_key_which_is_its_caller_s_own(site):
    def send(client, name):
        return client.post("/api/v1/events", json={"name": name}, headers={"idempotency-key": "k"})

    assert body(send(site.operator, "once")) == body(send(site.operator, "once"))
    assert body(send(site.operator, "other"), 409)["code"] == "key_reused"
    body(send(site.admin, "other"))
    assert [entry["detail"].split()[0] for entry in site.read("audit") if entry["action"] == "event send"] == [
        "other",
        "once",
    ]


def test_health_answers_head(site):
    response = site.client().head("/healthz")
    assert (response.status_code, response.content) == (200, b"")
