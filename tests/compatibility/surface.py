"""What a program can see of the product, short of a daemon: commands, Python names, and the trees of plans.

Each function gives a set of facts, one line each. Only public faces are used, so any release can be asked.
"""

import inspect
import json
from importlib import import_module
from pathlib import Path

import click
from click.testing import CliRunner

from wloadctl.cli import cli

PLANS = Path(__file__).parent / "plans"
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def keys_of(value, path):
    """The path of every key in a JSON value, and again with its type unless it is null."""
    facts = {path}
    if value is not None:
        facts.add(f"{path}: {_JSON_TYPES[type(value)]}")
    if isinstance(value, dict):
        facts.update(*(keys_of(each, f"{path}.{key}") for key, each in value.items()))
    if isinstance(value, list):
        facts.update(*(keys_of(each, f"{path}[]") for each in value))
    return facts


def command_json(*words):
    """Runs a command in this process, which is far cheaper than starting one."""
    result = CliRunner().invoke(cli, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.stdout, f"{words}: exit {result.exit_code}: {result.stderr}"
    return result.exit_code, json.loads(result.stdout)


def commands(command=cli, name="wloadctl"):
    facts = {name}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for position, argument in enumerate(arguments, 1):
        facts.add(f"{name} argument {position}")
        if not argument.required:
            facts.add(f"{name} argument {position} is optional")
        if argument.nargs < 0:
            facts.add(f"{name} argument {position} repeats")
    for option in (each for each in command.params if isinstance(each, click.Option)):
        for flag in option.opts + option.secondary_opts:
            facts.add(f"{name} {flag}" if option.is_flag else f"{name} {flag} VALUE")
            facts.update(f"{name} {flag} {choice}" for choice in getattr(option.type, "choices", ()))
            if option.multiple:
                facts.add(f"{name} {flag} repeats")
            if not option.required:
                facts.add(f"{name} {flag} is optional")
    return facts.union(*(commands(each, f"{name} {word}") for word, each in getattr(command, "commands", {}).items()))


def python_names():
    errors = import_module("wloadctl.errors")
    exported = {
        "wloadctl.expr": import_module("wloadctl.expr").__all__,
        "wloadctl.schedule": import_module("wloadctl.schedule").__all__,
        "wloadctl.errors": [name for name in vars(errors) if _is_ours(getattr(errors, name))],
        "wloadctl.cli": ["main"],
        "wloadctl.plan.reader": ["read_plan"],
    }
    facts = {f"function {name}" for name in import_module("wloadctl.expr").FUNCTIONS}
    for module, names in exported.items():
        facts.update(*(_members(getattr(import_module(module), name), f"{module}:{name}") for name in names))
    return facts


def _is_ours(thing):
    return getattr(thing, "__module__", "").startswith("wloadctl")


def _members(thing, name):
    facts = {name}
    if inspect.isfunction(thing):
        for position, parameter in enumerate(inspect.signature(thing).parameters.values()):
            facts.add(f"{name} takes {parameter.name} at {position}")
            if parameter.default is not parameter.empty:
                facts.add(f"{name} needs no {parameter.name}")
    elif inspect.isclass(thing):
        for base in filter(_is_ours, thing.__mro__):
            if issubclass(base, Exception):
                facts.add(f"{name} is a {base.__name__} with exit code {thing.exit_code}")
            for member in {*vars(base), *inspect.get_annotations(base)}:
                if not member.startswith("_"):
                    facts |= _members(vars(base).get(member), f"{name}.{member}")
    return facts


def trees(home):
    """The configuration beside the plans has every key, so it is pinned too."""
    facts = set()
    for path in PLANS.glob("*.xml"):
        _, shown = command_json("--home", home, "--config", PLANS / "wloadctl.toml", "show", path)
        facts.add(f"{path.name} is plan {shown['plan']} of {len(shown['nodes'])} nodes")
        for position, node in enumerate(shown["nodes"]):
            name = f"{path.name} {node['name']}"
            place = f"{Path(node['file']).name}:{node['line']}"
            facts.add(f"{name} is node {position}, a {node['type']} in {node['parent']}, at {place}")
            for attribute, setting in node["attributes"].items():
                facts.add(f"{name} has {attribute} = {setting['value']!r} from {setting['from']}")
    return facts
