"""The monitor in Chromium, with what stands around it in production: TLS, a proxy, a standby and other hosts."""

import asyncio
import ssl
import threading
from contextlib import closing, contextmanager, suppress

import pytest
from playwright.sync_api import expect

from tests.api.listener import Listener, read_form
from tests.daemon.rig import ssh_agent, table
from tests.installation import gated, states
from tests.markup import job, serial
from tests.servers import free_port, make_certificate
from tests.servers.postgres import postgres
from tests.servers.sshd import sshd
from tests.web.steps import confirm, follow, send, sign_in


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    file = tmp_path_factory.mktemp("tls") / "both.pem"
    file.write_bytes(b"".join(each.read_bytes() for each in make_certificate(file.parent)))
    return file


@contextmanager
def proxy(port, certificate, to_port):
    """Does TLS on one port, and passes the bytes on to another."""

    async def copy(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        back_reader, back_writer = await asyncio.open_connection("127.0.0.1", to_port)
        await asyncio.gather(copy(reader, back_writer), copy(back_reader, writer))

    async def serve():
        with closing(await asyncio.start_server(relay, "127.0.0.1", port, ssl=context)):
            listens.set()
            await asyncio.to_thread(ends.wait)

    context, listens, ends = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), threading.Event(), threading.Event()
    context.load_cert_chain(certificate)
    (thread := threading.Thread(target=lambda: asyncio.run(serve()))).start()
    try:
        listens.wait()
        yield
    finally:
        ends.set()
        thread.join()


def sign_in_and_trigger(site, open_page, url):
    site.start().load(job("a"))
    page = open_page(url, ignore_https_errors=True)
    page.goto(site.out("web"))
    assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
    page.goto("/plans/plan/trigger")
    confirm(page, "from afar")
    expect(page.locator("#state")).to_contain_text("succeeded")
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, site.token("other", "viewer"))
    expect(page.locator(".who")).to_have_text("other · viewer")
    page.close()


def test_over_tls(tmp_path, open_page, certificate):
    with closing(Listener(tmp_path, below=f'certificate = "{certificate}"\nkey = "{certificate}"')) as site:
        sign_in_and_trigger(site, open_page, f"https://127.0.0.1:{site.port}")


def test_behind_a_proxy(tmp_path, open_page, certificate):
    port = free_port()
    with (
        closing(Listener(tmp_path, below=f'behind_proxy = true\nhosts = ["localhost:{port}"]')) as site,
        proxy(port, certificate, site.port),
    ):
        sign_in_and_trigger(site, open_page, f"https://localhost:{port}")


def test_a_standby_shows_a_run_live_and_does_nothing(tmp_path, open_page):
    with postgres() as server:
        database = f'database = "{server.database()}"'
        with (
            closing(Listener(tmp_path / "a", database)) as leader,
            closing(Listener(tmp_path / "b", database)) as standby,
        ):
            tree = serial("root", gated("a", ostr="L"), job("b", "false"))
            leader.open_for_business().begin("p", tree)
            leader.begin("q", job("c", ostr="L"))
            page = open_page(standby.start().url, leader.tokens["operator"])
            for address in ("/", "/queues", "/search?q=a", "/plans/p?before=1", "/plans/p/job?name=a", "/runs/1"):
                assert page.goto(address).status == 200
                expect(page.locator("#trouble")).to_contain_text("This daemon is a standby")
            leader.open("a")
            expect(page.locator("#state")).to_contain_text("failed")
            follow(page, "Resume")
            expect(page.locator("#preview")).to_contain_text("is a standby, and changes nothing")
            expect(page.locator("#confirmation button")).to_be_disabled()
            sent = read_form(standby.client(leader.tokens["operator"]), "/runs/1/resume")(reason="at the wrong host")
            assert "Nothing was done" in sent.text
            assert leader.read("audit", action="resume") == []


def test_tonight_says_that_the_heartbeat_fails(tmp_path, open_page):
    with closing(Listener(tmp_path, table("heartbeat", url=f"http://127.0.0.1:{free_port()}/"))) as site:
        page = open_page(site.open_for_business().url, site.tokens["viewer"])
        page.goto("/")
        expect(page.get_by_role("listitem").filter(has_text="The heartbeat fails")).to_contain_text("refused")


def test_a_log_is_live_from_an_ssh_agent_and_its_job_is_given_up_when_that_falls_silent(tmp_path, open_page):
    with sshd() as host, closing(Listener(tmp_path, ssh_agent("far", host))) as site:
        says = "echo first; until [ -e more ]; do sleep 0.02; done; echo second; until [ -e end ]; do sleep 0.1; done"
        number = site.open_for_business().begin("p", job("a", says, agentid="far", workdir=site.folder))
        page = open_page(site.url, site.tokens["operator"])
        page.goto(f"/runs/{number}/node?name=a")
        expect(page.locator("#log span")).to_have_text(["first"])
        site.write("more", "")
        expect(page.locator("#log span")).to_have_text(["first", "second"])
        host.stop()
        expect(page.locator("#state")).to_contain_text("unreachable")
        follow(page, "Kill a")
        expect(page.get_by_label("Give up jobs")).to_be_checked()
        send(page, "the host is gone")
        expect(page.locator("#outcome")).to_contain_text("was killed")
        assert states(site.finish(number))["a"] == "failed"
