"""The [web] table."""

import ipaddress
import re
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from wloadctl.addresses import is_loopback
from wloadctl.config.table import Patterns, Table, Text, checked_by, duration_between, matching
from wloadctl.contract.access import SESSION_SECONDS
from wloadctl.contract.roles import Role
from wloadctl.errors import Refusal

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_][a-z0-9_.-]{0,252}))(?::([0-9]{1,5}))?")


def split_authority(text: str) -> tuple[str, int | None]:
    """The host and port of `name`, `name:port` or `[IPv6]:port`. The host is empty if the text is none of these."""
    match = _AUTHORITY.fullmatch(text.lower())
    return (match[1] or match[2], int(match[3]) if match[3] else None) if match else ("", None)


def _address(listen: str) -> tuple[str, int]:
    host, port = split_authority(f"127.0.0.1:{listen}" if listen.isdigit() else listen)
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        address = None
    if address is None or not port or port > 65535:
        raise Refusal(f'{listen!r} is not an IP address and a port; write "127.0.0.1:8750" or "[::1]:8750"')
    return str(address), port


def _check_host(text: str) -> None:
    if not split_authority(text)[0]:
        raise Refusal(f'{text!r} is not a host name; write "etl.example.org", with no scheme, path or wildcard')


def _check_path(text: str) -> None:
    if not text.startswith("/"):
        raise Refusal(f"{text!r} is a relative path, and the daemon has no folder of its own; give the whole path")


def _check_issuer(text: str) -> None:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text) or "/.well-known/" in text:
        raise Refusal('write the provider\'s issuer as it names itself, such as "https://login.example.org/realms/etl"')
    if text.startswith("http:") and not is_loopback(urlsplit(text).hostname or ""):
        raise Refusal("over http:// anybody on the way could sign in as anybody; use https://")


def _check_scopes(scopes: tuple[str, ...]) -> None:
    if "openid" not in scopes:
        raise Refusal('it must have "openid"; add it, and give each scope as an item of its own')


_Word = Annotated[Text, matching(r"\S", "it is empty, or begins with a blank; write it, or remove the key")]


class GroupTable(Table):
    role: Role
    plans: Patterns | None = None


class Oidc(Table):
    issuer: Annotated[Text, checked_by(_check_issuer)]
    client_id: _Word
    client_secret: _Word | None = Field(None, repr=False)
    scopes: Annotated[tuple[_Word, ...], checked_by(_check_scopes)] = ("openid", "email", "profile")
    name_claim: _Word = "email"
    groups_claim: _Word = "groups"
    lasts: Annotated[Text, duration_between(60, SESSION_SECONDS, "1 minute to 7 days")] = "10h"
    groups: Annotated[dict[str, GroupTable], Field(min_length=1)]


class Web(Table):
    listen: Annotated[Text, checked_by(_address)] = "127.0.0.1:8750"
    certificate: Annotated[Text, checked_by(_check_path)] | None = None
    key: Annotated[Text, checked_by(_check_path)] | None = None
    behind_proxy: Annotated[bool, Field(strict=True)] = False
    hosts: tuple[Annotated[str, checked_by(_check_host)], ...] = ()
    oidc: Oidc | None = None

    @model_validator(mode="after")
    def _refuse_what_is_unsafe(self) -> "Web":
        address = ipaddress.ip_address(self.address[0])
        if bool(self.certificate) != bool(self.key):
            raise ValueError("`certificate` and `key` go together; add the other, which may name the same file")
        if not address.is_loopback and not self.is_encrypted:
            raise ValueError(
                f"on {self.listen} tokens would cross the network in the clear; add `certificate` and `key`, or "
                "`behind_proxy = true` if a proxy in front does TLS, or listen on 127.0.0.1"
            )
        if (address.is_unspecified or self.behind_proxy) and not self.hosts:
            raise ValueError('the name that browsers will use is not known; add hosts = ["etl.example.org"]')
        return self

    @property
    def address(self) -> tuple[str, int]:
        return _address(self.listen)

    @property
    def is_encrypted(self) -> bool:
        """As the browser sees it."""
        return bool(self.certificate) or self.behind_proxy

    @property
    def url(self) -> str:
        """Where a browser finds the monitor."""
        host, port = split_authority(self.hosts[0]) if self.hosts else self.address
        port = port or (None if self.behind_proxy else self.address[1])
        authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
        return f"{'https' if self.is_encrypted else 'http'}://{authority}"
