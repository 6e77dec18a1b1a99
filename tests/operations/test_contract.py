"""The contract binds its two sides: at type-checking time, and when a request is admitted."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from wloadctl.client import Transport
from wloadctl.config.model import Config
from wloadctl.contract.actors import Actor
from wloadctl.contract.catalogue import REQUESTS, decode
from wloadctl.contract.language import Show
from wloadctl.contract.roles import Grant, Role
from wloadctl.errors import Forbidden, InvalidRequest, Refusal
from wloadctl.home import Home
from wloadctl.operations.admission import admit
from wloadctl.operations.caller import Caller
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import handler_of

# Each line that ends with the name of an error must get that error, and no other line any.
BREAKS = """
from wloadctl.client import Transport
from wloadctl.contract import runs
from wloadctl.contract.plans import Unload
from wloadctl.contract.upkeep import Backup, BackupJson
from wloadctl.operations.context import AppContext
from wloadctl.operations.handlers import answers
from wloadctl.plan import attributes
from wloadctl.plan.node import Node


def command(transport: Transport, node: Node) -> None:
    print(transport.query(runs.ReadRun(run="1"))["state"], node.has(attributes.MAXNUM))
    transport.query(runs.RaedRun(run="1"))  # attr-defined
    print(transport.query(runs.ReadRun(run="1"))["status"])  # typeddict-item
    print(node.has(attributes.MAXNUN))  # attr-defined
    transport.query(runs.ReadRun(verbose=True))  # call-arg
    transport.query(runs.ReadRun(run=1))  # arg-type
    transport.query(Unload(plan="a"))  # arg-type


@answers(Backup)
def renamed_key(context: AppContext, request: Backup) -> BackupJson:
    return {"file": request.file, "bytes": 0, "size": 0}  # typeddict-unknown-key


@answers(Backup)  # arg-type
def wrong_result(context: AppContext, request: Backup) -> runs.RunJson:
    raise ValueError(request.path)  # attr-defined
"""

# `make lint` checks the product's own code against its libraries, which takes several times as long.
SIGNATURES_ONLY = """
[mypy]
no_site_packages = True
cache_dir = /dev/null
[mypy-wloadctl.*]
ignore_errors = True
"""


def test_a_slip_between_a_command_and_its_operation_fails_mypy(tmp_path):
    pytest.importorskip("mypy")
    (file := tmp_path / "breaks.py").write_text(BREAKS)
    (config := tmp_path / "mypy.ini").write_text(SIGNATURES_ONLY)
    arguments = [sys.executable, "-m", "mypy", "--strict", "--config-file", str(config), str(file)]
    output = subprocess.run(arguments, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    found = {(int(line), code) for line, code in re.findall(r"(?m)breaks\.py:(\d+): error: .*\[([\w-]+)\]$", output)}
    lines = enumerate(BREAKS.splitlines(), 1)
    assert found == {(number, line.partition("# ")[2]) for number, line in lines if "# " in line}, output


@pytest.mark.parametrize("kind", REQUESTS.values(), ids=list(REQUESTS))
def test_a_request_has_a_handler_help_and_routes_that_fit_it(kind):
    assert handler_of(kind) and kind.operation.help
    for route in kind.routes:
        names = [*re.findall(r"\{(\w+)\}", route.path), *route.takes, *route.fixed]
        fields = {route.aliases.get(name, name): None for name in names}
        assert len(fields) == len(names) and "environment" not in fields
        decode(kind.operation.name, fields)  # which knows each, and needs no other
        assert (route.role or Role.ADMIN).covers(kind.operation.role)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("runs", {"limit": 0}, "limit is out of range; give a number from 1 to"),
        ("runs", {"limit": True}, "limit must be a whole number"),
        ("runs", {"plan": 7}, "plan must be text"),
        ("status", {}, "status needs a run"),
        ("status", {"run": None}, "run must be text"),
        ("check", {"files": []}, "files has 0 items"),
        ("check", {"files": "/a.xml"}, "files must be a list"),
        ("check", {"files": ["a.xml"]}, "'a.xml' is not an absolute path"),
        ("trigger", {"target": "a", "date": "soon"}, "'soon' is not a date"),
        ("trigger", {"target": "a", "variables": {"A": 1}}, "variables must be text"),
        ("unload", {"plan": "a", "request_key": "k" * 201}, "has 201 characters; give from 1 to 200"),
        ("create_token", {"name": "a", "role": "king"}, "role must be one of viewer, operator, admin"),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, arguments, words):
    with pytest.raises(InvalidRequest, match=re.escape(words)):
        admit(None, Caller.local("test"), decode(name, arguments))


@pytest.mark.parametrize("text", ["a\0b", "caf\udce9", "\ud800"], ids=ascii)
def test_text_that_cannot_be_stored_is_refused_wherever_it_stands(wl, text):
    caller = Caller.local("test")
    for given in ({"reason": text}, {"only": [text]}, {"variables": {"A": text}}, {"variables": {text: "a"}}):
        with pytest.raises(Refusal, match="a NUL or bytes that are not UTF-8"):
            admit(None, caller, decode("trigger", {"target": "a"} | given))
    with pytest.raises(Refusal, match="a NUL or bytes that are not UTF-8"):
        Transport(Home(str(wl.home))).restore(f"/{text}.db")
    admit(None, caller, decode("trigger", {"target": "a", "reason": "日终 🌙", "environment": {"A": text}}))


def test_only_an_admin_may_name_a_file_or_an_environment(tmp_path):
    operator = Caller(Actor("ops"), [Grant(Role.OPERATOR)])
    assert admit(AppContext(Home(str(tmp_path)), Config()), operator, Show(target="a")).caller == operator
    requests = [decode(name, {"target": "/a.xml"}) for name in ("show", "simulate", "trigger")]
    requests.append(decode("trigger", {"target": "a", "environment": {}}))
    requests.append(decode("repair", {"action": "resume", "run": "1", "environment": {}}))
    for request in requests:
        with pytest.raises(Forbidden):
            admit(None, operator, request)
