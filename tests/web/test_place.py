"""A live page stays where its reader put it."""

import pytest
from playwright.sync_api import expect

from tests.installation import eventually, gated
from tests.markup import job, parallel, serial, tag


def corner(locator):
    box = locator.bounding_box()
    return round(box["x"]), round(box["y"])


def test_a_retry_and_a_failure_move_nothing_that_is_being_read(site, page):
    flaky = gated("flaky", "rm open.flaky; false", maxnum=2, errdelay=3600)
    number = site.begin("retried", serial("root", flaky, *(job(f"after{n}") for n in range(40))))
    eventually(lambda: "flaky" in site.journal)
    page.goto(f"/runs/{number}")
    row = page.locator("#row-after5")
    before = corner(row)
    site.open("flaky")
    expect(page.locator("#why")).to_contain_text("retrying")
    assert (corner(row), page.evaluate("scrollY")) == (before, 0)

    row.scroll_into_view_if_needed()
    before = corner(row)
    site.call("kill", number, "flaky")
    expect(page.locator("#state")).to_contain_text("failed")
    assert corner(row) == pytest.approx(before, abs=1)  # a page scrolls by whole pixels


def test_a_fan_out_leaves_the_boxes_before_it_as_they_were(site, page):
    listing = gated("list", 'seq -f "item=part_%g" 38 > "$WLOADCTL_OUTPUT"')
    steps = [tag("nulljob", f"prepare{n}") for n in range(3)]
    number = site.begin(
        "fanned", serial("root", *steps, listing, job("each", foreach="$(outputs('list', 'item'))"), gated("end"))
    )
    eventually(lambda: "list" in site.journal)
    page.goto(f"/runs/{number}")

    def boxes():
        return [page.locator(f"#box-of-{name}").bounding_box() for name in ("prepare0", "prepare2", "list")]

    before, shape = boxes(), page.locator("main").get_attribute("data-shape")
    site.open("list")
    expect(page.locator("#box-of-end")).to_contain_text("running")
    assert page.locator("#canvas .box").count() > 40 and boxes() == before
    page.reload()
    assert page.locator("main").get_attribute("data-shape") != shape
    site.open("end")


def test_a_second_click_in_the_same_place_meets_the_same_thing(site, page):
    groups = (parallel(f"group{n}", *(tag("nulljob", f"job{n}_{m}") for m in range(6))) for n in range(3))
    site.finish(number := site.begin("clicked", serial("root", *groups)))
    page.goto(f"/runs/{number}")
    fold = page.locator("#gantt-fold-group1")
    fold.click()
    before = corner(fold)
    for is_open in ("false", "true"):
        expect(fold).to_have_attribute("aria-expanded", is_open)
        assert corner(fold) == pytest.approx(before, abs=1)
        page.mouse.down()
        page.mouse.up()
    page.goto(f"/runs/{number}")
    page.locator("#box-of-job1_1 a").click()
    expect(page.locator("#chosen")).to_contain_text("Open job1_1")
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("h1")).to_contain_text("job1_1")


def test_a_list_is_kept_still_under_the_pointer_and_says_so(site, page):
    site.finish(first := site.begin("listed", job("a")))
    page.goto("/runs?plan=listed")
    row = page.locator(f"#run-{first}")
    before, second = corner(row), []

    def is_kept_still():
        page.mouse.move(before[0] + 200 + len(second) % 2, before[1] + 10)
        second.append(second[0] if second else site.begin("listed", date="2026-01-01"))
        return "kept still" in page.locator("#paced").text_content()

    eventually(is_kept_still)
    assert corner(row) == before and page.locator("tbody tr").count() == 1
    page.mouse.move(0, 0)
    expect(page.locator(f"#run-{second[0]}")).to_be_visible()
    expect(page.locator("#paced")).to_be_hidden()


def test_a_button_does_not_change_its_target_under_the_pointer_or_the_focus(site, page):
    number = site.begin("aimed", serial("root", gated("one"), gated("two")))
    eventually(lambda: "one" in site.journal)
    page.goto(f"/runs/{number}")
    button = page.get_by_role("link", name="Kill one")
    button.focus()
    button.hover()
    site.open("one")

    def is_kept_still():
        button.hover(position={"x": 5 + len(moves) % 2, "y": 5})
        moves.append(None)
        return "kept still" in page.locator("#paced").text_content()

    moves = []
    eventually(is_kept_still)
    page.mouse.move(0, 0)
    expect(page.get_by_role("link", name="Kill two")).to_be_visible()
    expect(page.get_by_role("link", name="Kill two")).not_to_be_focused()
    site.open("two")
