"""An installation whose daemon listens, and HTTP clients for it."""

import secrets
import ssl
from contextlib import ExitStack, closing

import httpx
from lxml import html

from tests.installation import PATIENCE, Installation
from tests.servers import free_port


class Listener(Installation):
    def __init__(self, folder, above="", below=""):
        """`above` and `below` are the configuration's text around the `listen` line."""
        super().__init__(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.configure(f'{above}\n[web]\nlisten = "127.0.0.1:{self.port}"\n{below}')
        self._clients = ExitStack()

    def token(self, name, role):
        return self.out("token", "create", name, "--role", role)

    def client(self, token=None, **options):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        options = {"base_url": self.url, "headers": headers, "timeout": PATIENCE, "trust_env": False} | options
        options.setdefault("verify", ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))  # loading the system's roots is slow
        return self._clients.enter_context(closing(httpx.Client(**options)))

    def open_for_business(self):
        """Starts the daemon. `viewer`, `operator` and `admin` are clients with a token of that name and role."""
        self.start()
        self.tokens = {"admin": self.token("admin", "admin")}
        self.admin = self.client(self.tokens["admin"])
        self.tokens |= {role: self.issue(role, role) for role in ("viewer", "operator")}
        self.viewer, self.operator = self.client(self.tokens["viewer"]), self.client(self.tokens["operator"])
        return self

    def issue(self, name, role):
        return body(self.admin.post("/api/v1/tokens", json={"name": name, "role": role}), 201)["token"]

    def laptop(self, token, url=None):
        """Another machine, as far as the command can tell: it has the address and a token, and no home."""
        laptop = self._clients.enter_context(closing(Installation(self.folder / f"laptop-{secrets.token_hex(4)}")))
        laptop.home.rmdir()
        laptop.environment |= {"WLOADCTL_URL": url or self.url, "WLOADCTL_TOKEN": token}
        return laptop

    def put_plan(self, name, xml):
        body(self.admin.post("/api/v1/plans", json={"files": [str(self.write(f"{name}.xml", xml))], "name": name}))

    def begin(self, name, xml=None, **request):
        if xml:
            self.put_plan(name, xml)
        return body(self.operator.post(f"/api/v1/plans/{name}/runs", json=request), 201)["run"]

    def read(self, path, **query):
        return body(self.viewer.get(f"/api/v1/{path}", params=query))

    def finish(self, run):
        assert self.read(f"runs/{run}/wait", timeout=PATIENCE - 10)["passed"] is not None
        return self.read(f"runs/{run}")

    def close(self):
        self._clients.close()
        super().close()


def body(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def read_form(client, address):
    """Opens a form of the monitor, and returns a function that sends it."""
    form = html.fromstring(client.get(address).raise_for_status().text).get_element_by_id("confirmation")
    return lambda **given: client.post(form.action, data={"stamp": form.fields["stamp"], **given})
