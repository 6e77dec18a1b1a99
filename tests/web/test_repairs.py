"""An operator at work, in Chromium."""

from pathlib import Path

from playwright.sync_api import expect

from tests.installation import eventually, gated, noting, outcomes, states
from tests.markup import job, parallel, plan, serial, tag

PLANS = Path(__file__).parents[2] / "plans"


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def confirm(page, reason):
    page.get_by_label("Reason").fill(reason)
    page.locator("#confirmation button, form.narrow button").click()
    page.locator("#picture").wait_for()


def test_sign_in_watch_a_run_fail_read_its_log_and_resume_it(site, stranger):
    page = stranger
    load = gated("load", 'echo "disk is full"; test -e room')
    number = site.begin("night", serial("root", noting("fetch"), load, noting("report")))
    page.goto(f"/runs/{number}")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("unknown, revoked or expired")
    page.get_by_label("Token").fill(site.tokens["operator"])
    page.keyboard.press("Enter")
    expect(page.locator("#state")).to_contain_text("running")

    site.open("load")
    expect(page.locator("#state")).to_contain_text("failed")
    follow(page, "Log of load")
    expect(page.locator("#log")).to_contain_text("disk is full")

    site.write("room", "")
    follow(page, f"Resume run {number}")
    expect(page.locator("#preview li")).to_have_text(["load", "report"])
    confirm(page, "made room")
    expect(page.locator("#state")).to_contain_text("succeeded")
    assert site.journal == ["fetch", "load", "load", "report"]
    follow(page, "Audit trail")
    expect(page.locator("tbody tr").first.locator("td")).to_contain_text(["operator", "resume", "made room"])
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.goto("/").status == 401


def test_the_bank_close_is_repaired_wholly_in_the_browser(site, stranger):
    page, lock = stranger, site.write("bank/ledger.lock", "")
    site.call("load", PLANS / "bank_close.xml", "--schedule", "0 0 29 2 *")
    site.finish(number := site.begin("bank_close", date="2027-01-29", variables={"OUT": str(lock.parent)}))

    page.goto(site.out("web"))
    page.locator("#attention").get_by_role("link", name="post").click()
    expect(page.locator("#log")).to_contain_text("the ledger is locked")
    follow(page, f"bank_close #{number}")
    follow(page, "Set UNLOCK")
    page.get_by_label("Value").fill("Y")
    confirm(page, "nothing is posting")
    follow(page, "Resume")
    expect(page.locator("#preview li")).to_have_text(["post", "interest", "balance", "announce", "tidy"])
    confirm(page, "the lock was stale")
    expect(page.locator("#state")).to_contain_text("succeeded")

    run = site.read(f"runs/{number}")
    assert outcomes(run, "post") == ["error", "error", "success"]
    assert outcomes(run, "extract[accounts]") == ["success"]


def test_each_repair_has_a_preview_and_a_reason(site, page):
    tree = serial("root", parallel("both", gated("stuck"), gated("long")), job("b"), job("c"), job("d"))
    number = site.begin("repairs", tree)
    eventually(lambda: {"stuck", "long"} <= set(site.journal))
    steps = [
        ("d", "Hold", "held"),
        ("b", "Skip", "skipped"),
        ("stuck", "Kill", "failed"),
        ("stuck", "Pass", "forced"),
        ("d", "Release", "pending"),
        (None, "Pause", "running"),
        (None, "Cancel", "cancelled"),
    ]
    for node, action, state in steps:
        page.goto(f"/runs/{number}/node?name={node}" if node else f"/runs/{number}")
        follow(page, action)
        expect(page.locator("#preview")).to_contain_text("Would stop 1" if action in ("Kill", "Cancel") else "ould run")
        confirm(page, f"to {action}")
        eventually(lambda node=node, state=state: states(site.read(f"runs/{number}"))[node or "root"] == state, action)
    reasons = [audit_entry["reason"] for audit_entry in site.read("audit", run=number)]
    assert reasons[::-1] == ["", *(f"to {action}" for _, action, _ in steps)]
    assert site.operator.post(f"/runs/{number}/resume", data={"reason": " "}).status_code == 422
    page.goto(f"/runs/{number}/pause")
    expect(page.locator("#preview")).to_contain_text("already ended")
    expect(page.locator("#confirmation button")).to_be_disabled()


def test_a_choice_changes_the_preview_and_what_is_done(site, page):
    site.finish(number := site.begin("again", serial("root", job("a"), job("b"))))
    page.goto(f"/runs/{number}/node?name=a")
    follow(page, "Rerun")
    expect(page.locator("#preview li")).to_have_text(["a"])
    page.get_by_label("Reason").fill("late data")
    page.get_by_label("Also run all that depends on it").check()
    expect(page.locator("#preview li")).to_have_text(["a", "b"])
    page.get_by_role("button", name="Rerun a").click()
    page.locator("#picture").wait_for()
    assert outcomes(site.finish(number), "b") == ["success", "success"]


def test_a_run_is_triggered_and_then_let_through_its_gates(site, page):
    extra = job("extra", condition="$(MORE) == 'Y'")
    gate = tag("nulljob", "gate", condition="if($(GO) == 'Y') CTL_DOIT else CTL_WAIT")
    tree = serial("root", extra, gate, tag("recvevent", "hear", progname="ready"))
    site.put_plan("gates", plan("gates", tree, {"MORE": "N", "GO": "N"}))
    page.goto("/plans/gates/trigger")
    page.get_by_label("Variables").fill("MORE")
    expect(page.locator("#preview")).to_contain_text("write NAME=VALUE")
    expect(page.locator("#confirmation button")).to_be_disabled()
    page.get_by_label("Run date").fill("2027-01-04")
    page.get_by_label("Variables").fill("MORE=Y")
    expect(page.locator("#preview li").first).to_have_text("extra")
    confirm(page, "asked for")
    page.locator("#why").get_by_role("link", name="Set GO").click()
    page.get_by_label("Value").fill("Y")
    confirm(page, "agreed")
    follow(page, "Send ready")
    page.get_by_role("button", name="Send ready").click()
    run = site.finish("gates")
    assert (run["rundate"], run["state"], states(run)["extra"]) == ("20270104", "succeeded", "succeeded")


def test_an_admin_loads_a_mended_plan_and_resumes_with_it(site, stranger):
    page = stranger
    site.finish(number := site.begin("typo", serial("root", job("a", "flase"))))
    site.write("typo.xml", serial("root", job("a", "true")))
    page.request.post("/signin", form={"token": site.tokens["admin"]}, max_redirects=0)
    page.goto("/plans/typo")
    page.get_by_role("button", name="Load it again").click()
    expect(page.locator("#versions tbody tr")).to_have_count(2)
    page.goto(f"/runs/{number}/resume")
    expect(page.locator("#preview")).to_contain_text("keeps its own copy")
    page.get_by_label("as it is loaded now").check()
    expect(page.locator("#preview")).not_to_contain_text("keeps its own copy")
    confirm(page, "a typo")
    expect(page.locator("#state")).to_contain_text("succeeded")
