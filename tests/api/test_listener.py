import select
import socket
import sqlite3
import ssl
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from tests.api.listener import Listener, body
from tests.daemon.rig import tamper
from tests.installation import PATIENCE, eventually, gated
from tests.markup import job, plan, serial
from tests.servers import make_certificate
from tests.servers.postgres import postgres
from wloadctl.config.reader import read_config
from wloadctl.errors import Refusal
from wloadctl.home import Home


def web_table(wl, text):
    wl.configure(f"[web]\n{text}")
    return read_config(Home(str(wl.home))).web


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ('listen = "0.0.0.0:8750"', "behind_proxy = true"),
        ('listen = "192.0.2.1:8750"', "add `certificate` and `key`"),
        ('listen = "[::]:8750"\nbehind_proxy = true', "add hosts ="),
        ('certificate = "/etc/a.pem"', "go together"),
        ('certificate = "a.pem"\nkey = "a.pem"', "give the whole path"),
        ('listen = "example.org:80"', 'write "127.0.0.1:8750"'),
        ('listen = "127.0.0.1:70000"', 'write "127.0.0.1:8750"'),
        ('hosts = ["*"]', "no scheme, path or wildcard"),
    ],
)
def test_an_unsafe_table_is_refused_with_the_fix(wl, text, fix):
    with pytest.raises(Refusal, match=r"wloadctl\.toml:\d: web") as refusal:
        web_table(wl, text)
    assert fix in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("", "http://127.0.0.1:8750"),
        ("listen = 9000", "http://127.0.0.1:9000"),
        ('listen = "[::1]:9000"', "http://[::1]:9000"),
        ('listen = "0.0.0.0:9000"\ncertificate = "/a"\nkey = "/a"\nhosts = ["etl.test"]', "https://etl.test:9000"),
        ('behind_proxy = true\nhosts = ["etl.test"]', "https://etl.test"),
    ],
)
def test_the_address_is_loopback_unless_it_is_said_otherwise(wl, text, url):
    assert web_table(wl, text).url == url


def test_web_says_what_it_lacks(wl):
    assert "daemon start" in wl.call("web", code=3).stderr
    assert "[web]" in wl.start().refusal("web")


def test_a_port_in_use_or_a_bad_certificate_stops_the_start(wl):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        wl.configure(f"[web]\nlisten = {port}")
        assert f"cannot listen on {port}: Address already in use" in wl.refusal("daemon", "start")
    file = wl.write("empty.pem", "")
    wl.configure(f'[web]\nlisten = {port}\ncertificate = "{file}"\nkey = "{file}"')
    assert "give readable PEM files" in wl.refusal("daemon", "start")


def test_it_serves_tls(tmp_path):
    certificate, key = make_certificate(tmp_path)
    with closing(Listener(tmp_path, below=f'certificate = "{certificate}"\nkey = "{key}"')) as site:
        link = site.start().out("web")
        response = site.client(verify=ssl.create_default_context(cafile=certificate)).get(link)
        laptop = site.laptop(site.token("laptop", "viewer"), f"https://127.0.0.1:{site.port}")
        assert "is not trusted" in laptop.refusal("runs")
        laptop.environment["SSL_CERT_FILE"] = str(certificate)
        assert laptop.json("runs") == []
    assert link.startswith("https://")
    assert "Secure" in response.headers["set-cookie"]


def test_behind_a_proxy_it_goes_by_the_public_name(tmp_path):
    with closing(Listener(tmp_path, below='behind_proxy = true\nhosts = ["etl.test"]')) as site:
        form, proxy = {"token": site.start().token("a", "viewer")}, site.client()
        assert proxy.get("/healthz", headers={"host": "etl.test"}).status_code == 200
        assert (
            "Secure" in proxy.post("/signin", data=form, headers={"origin": "https://etl.test"}).headers["set-cookie"]
        )
        assert proxy.post("/signin", data=form, headers={"origin": "https://other.test"}).status_code == 403


def test_a_listening_daemon_is_small_and_a_command_stays_light(tmp_path):
    with closing(Listener(tmp_path)) as site:
        site.forks_daemon = False
        site.start().load(plan("nightly", job("a"), schedule="30 2 29 2 *", calendar="DE"))
        viewer = site.client(site.token("a", "viewer"))
        for path in ("/", "/api/v1/runs", "/metrics"):
            assert viewer.get(path).status_code == 200
        status = Path(f"/proc/{site.daemon.pid}/status").read_text()
        assert int(status.partition("VmRSS:")[2].split()[0]) < 90 * 1024
        assert "/api/v1/runs" in viewer.get("/openapi.json").json()["paths"]  # what was left out is there on demand
        words = [sys.executable, "-X", "importtime", "-m", "wloadctl", "web"]
        imports = subprocess.run(words, env=site.environment, capture_output=True, text=True, check=True).stderr
        assert not any(name in imports for name in ("fastapi", "uvicorn", "pydantic", "sqlalchemy"))


def test_health_fails_while_the_engine_cannot_store_and_reads_go_on(tmp_path):
    with closing(Listener(tmp_path)) as site:
        number, stranger = site.open_for_business().begin("p", serial("root", gated("a"))), site.client()
        eventually(lambda: site.journal)
        with closing(sqlite3.connect(site.home / "wloadctl.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            site.open("a")
            eventually(lambda: stranger.get("/healthz").status_code == 503)
            assert body(stranger.get("/healthz"), 503) == {"status": "stalled"}
            assert "The daemon starts nothing" in site.viewer.get("/").text
        assert site.finish(number)["state"] == "succeeded"
        assert stranger.get("/healthz").status_code == 200


def test_a_standby_signs_people_in_and_serves_reads(tmp_path):
    with postgres() as server:
        database = f'database = "{server.database()}"'
        with (
            closing(Listener(tmp_path / "a", database)) as leader,
            closing(Listener(tmp_path / "b", database)) as other,
        ):
            leader.open_for_business().finish(number := leader.begin("p", serial("root", job("a"))))
            browser = other.start().client()
            assert body(browser.get("/healthz"), 503) == {"status": "standby"}
            browser.post("/signin", data={"token": leader.tokens["operator"]})
            assert body(browser.get(f"/api/v1/runs/{number}"))["state"] == "succeeded"
            for page in ("/", f"/runs/{number}", f"/runs/{number}/node?name=a", "/plans/p", "/queues", "/agents"):
                assert "This daemon is a standby" in browser.get(page).raise_for_status().text
            refused = browser.post("/api/v1/plans/p/runs", headers={"origin": other.url})
            assert "another daemon" in body(refused, 503)["error"]


def test_idle_connections_are_closed_and_bounded_and_a_request_that_waits_is_kept(tmp_path):
    def connect(first_words=b""):
        link = links.enter_context(socket.create_connection(("127.0.0.1", site.port), timeout=PATIENCE))
        link.sendall(first_words)
        return link

    def is_closed(link):
        with suppress(ConnectionResetError):
            while link.recv(4096):
                pass
        return True

    with closing(Listener(tmp_path)) as site, ExitStack() as links:
        tamper(site, "import wloadctl.web.connections as web; web.MOST_CONNECTIONS, web.IDLE_SECONDS = 8, 2")
        number = site.open_for_business().begin("p", gated("a"))
        headers = f"HTTP/1.1\r\nHost: 127.0.0.1:{site.port}\r\nAuthorization: Bearer {site.tokens['admin']}\r\n"
        waiting = connect(f"GET /api/v1/runs/{number}/wait?timeout=80 {headers}\r\n".encode())
        assert site.client().get("/healthz").status_code == 200  # by now the other request has been read
        silent = [connect() for _ in range(30)]
        assert site.client().get("/healthz").status_code == 200
        assert len(select.select(silent, [], [], 0)[0]) >= 30 - 8
        half_a_body = f"POST /api/v1/eval {headers}Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{{"
        assert all(map(is_closed, [*silent, connect(b"GET / HT"), connect(half_a_body.encode())]))
        site.open("a")
        assert waiting.recv(4096).startswith(b"HTTP/1.1 200")
    assert "Traceback" not in (site.home / "daemon.log").read_text()
