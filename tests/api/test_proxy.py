"""The command line through a real nginx, set up as the manual says."""

import re
import time
from contextlib import ExitStack, closing
from email.utils import formatdate
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.api.listener import Listener
from tests.daemon.rig import tamper
from tests.installation import PATIENCE, eventually, gated, noting
from tests.markup import job, plan, serial
from tests.servers import free_port, make_certificate
from tests.servers.nginx import nginx
from wloadctl.client.remote import _retry_after
from wloadctl.daemon.alerts import heartbeat

RECIPE = re.search(r"```nginx\n(.*?)```", (Path(__file__).parents[2] / "docs/web.md").read_text(), re.DOTALL)[1]


@pytest.fixture
def site(tmp_path):
    with closing(Listener(tmp_path / "site", below='behind_proxy = true\nhosts = ["etl.example.org"]')) as site:
        tamper(site, "from wloadctl.api import command_line; command_line._LONGEST_SILENCE = 0.5")
        yield site.open_for_business()


@pytest.fixture
def behind(site, tmp_path):
    """Starts nginx with these changes to the recipe, and returns it and a laptop that goes through it."""

    def start(changes):
        port = free_port()
        changes |= {"443": f"127.0.0.1:{port}", "/etc/wloadctl": str(tmp_path), "8750": str(site.port)}
        assert all(old in RECIPE for old in changes)
        text = re.sub("|".join(map(re.escape, changes)), lambda found: changes[found[0]], RECIPE)
        certificate, _ = make_certificate(tmp_path)
        proxy = stack.enter_context(nginx(tmp_path, port, text))
        laptop = site.laptop(site.tokens["admin"], proxy.url)
        laptop.environment["SSL_CERT_FILE"] = str(certificate)
        return proxy, laptop

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("status", [429, 503])
def test_a_run_goes_through_a_limit_on_the_rate_once_and_waits_as_it_is_told(site, behind, status):
    limits = {"10r/s": "1r/s", " burst=50 nodelay": "", "429;": f"{status}; add_header Retry-After 2 always;"}
    proxy, laptop = behind(limits)
    site.load(serial("all", noting("a"), job("b", "false")))
    done = laptop.call("run", "plan", code=1)
    assert "run 1 goes on" in done.stderr and "Run 1" in done.stdout and site.journal == ["a"]
    waits = [after.at - refused.at for refused, after in pairwise(proxy.requests) if refused.status == status]
    assert waits and min(waits) > 1.9


def test_a_heartbeat_trusts_the_sites_own_authority_and_no_stranger(behind, monkeypatch):
    proxy, laptop = behind({"location / {": "location /ping { return 200; } location / {"})
    assert "certificate verify failed" in heartbeat._fetch(f"{proxy.url}/ping")
    monkeypatch.setenv("SSL_CERT_FILE", laptop.environment["SSL_CERT_FILE"])
    assert heartbeat._fetch(f"{proxy.url}/ping") is None


def test_retry_after_may_be_a_date_or_missing():
    def asked(text):
        return _retry_after(SimpleNamespace(getheader=lambda *_: text))

    assert 3000 < asked(formatdate(time.time() + 3600, usegmt=True)) <= 3600
    assert (asked(""), asked("soon"), asked(" 7")) == (1, 1, 7)


def test_a_run_that_cannot_be_followed_is_named_and_does_not_exit_as_if_nothing_had_happened(site, behind):
    _, laptop = behind({"location / {": "location ~ /follow$ { return 403; } location / {"})
    site.load(noting("a"))
    assert "run 1 has begun" in laptop.call("run", "plan", code=3).stderr
    assert laptop.json("wait", 1)["state"] == "succeeded" and site.journal == ["a"]


def test_a_plan_that_is_too_large_for_the_proxy_names_its_limit(site, behind):
    _, laptop = behind({"384m": "1m"})
    big = laptop.write("big.xml", plan("big", job("a") + f"<!-- {'x' * 8_000_000} -->"))
    assert "client_max_body_size" in laptop.refusal("load", big, "--folder", site.folder)


def test_progress_and_output_come_as_they_happen_in_one_request_that_outlasts_silence(site, behind):
    proxy, laptop = behind({"location / {": "location / { proxy_read_timeout 5s;"})
    twice = gated("b", "echo after; [ -e tried ] || ! touch tried", prevshell="echo before", maxnum=2, errdelay=0.3)
    site.load(serial("all", gated("a"), twice))
    running = laptop.spawn("run", "plan")
    assert any("a running" in line for line in running.stderr)
    following = laptop.spawn("logs", 1, "b", "--follow")
    began = time.monotonic()
    eventually(lambda: time.monotonic() - began > 7, "nginx has had the time to cut a quiet request")
    site.open("a")
    assert following.stdout.readline() == "before\n"
    site.open("b")
    assert following.stdout.read() == "after\nbefore\nafter\n"
    assert following.stderr.read() == "-- attempt 1\n-- attempt 2\n"
    assert [each.wait(PATIENCE) for each in (running, following)] == [0, 0]
    asked = [each.operation for each in proxy.requests]
    assert [asked.count(each) for each in ("log", "stream_log", "output", "follow")] == [1, 1, 0, 1]
