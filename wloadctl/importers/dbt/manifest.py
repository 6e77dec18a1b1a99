"""Reads the part of a manifest.json that says what dbt builds, and from what."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Annotated, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError, field_validator

from wloadctl.importers.reading import read_bytes, refuse

_SCHEMAS = range(4, 13)
_ADVICE = "give the target/manifest.json that `dbt parse` writes"
_NEVER_RUN = ("source", "operation", "analysis")
_SKIPPED_IF_EMPTY = ("model", "snapshot", "test")

# A short value needs 20 times its bytes in memory or more, so size alone bounds too little. Brackets and commas are
# counted before parsing, those in strings too.
_MAX_OBJECTS = 1_500_000
_MAX_VALUES = 5_000_000
_MAX_RESOURCES = 50_000  # their order takes memory by the square of their number
_LONGEST_NAME = 4096  # of a resource or its file
MAX_DEPENDENCIES = 1_000_000
TOO_MANY_DEPENDENCIES = f"the project has more than {MAX_DEPENDENCIES:,} dependencies; split it"

_Model = TypeVar("_Model", bound=BaseModel)


class _Dependencies(BaseModel):
    nodes: list[str] = Field(default_factory=list, fail_fast=True)


class _Config(BaseModel):
    enabled: bool | None = True
    materialized: str | None = None


class _Node(BaseModel):
    resource_type: str = Field(pattern=r"^\w{1,40}$")
    package_name: str = ""
    fqn: list[Annotated[str, Field(min_length=1)]] = Field(min_length=1, fail_fast=True)
    version: str | float | None = None
    original_file_path: str | None = Field(None, max_length=_LONGEST_NAME)
    raw_code: str | None = Field(None, validation_alias=AliasChoices("raw_code", "raw_sql"))
    depends_on: _Dependencies = _Dependencies()
    config: _Config = _Config()

    @field_validator("fqn")
    @classmethod
    def _require_short(cls, fqn: list[str]) -> list[str]:
        if len(".".join(fqn)) > _LONGEST_NAME:
            raise ValueError(f"the name is longer than {_LONGEST_NAME:,} characters")
        return fqn


class _Metadata(BaseModel):
    dbt_schema_version: str
    project_name: str | None = None
    project_id: str | None = None
    adapter_type: str | None = None


class _Heading(BaseModel):
    metadata: _Metadata


class _Sections(BaseModel):
    """The sections that hold resources. Each entry is checked later, so that only the first error is ever built."""

    nodes: dict[str, object]
    sources: dict[str, object] = Field(default_factory=dict)
    unit_tests: dict[str, object] = Field(default_factory=dict)
    functions: dict[str, object] = Field(default_factory=dict)


@dataclass(frozen=True)
class Resource:
    id: str
    type: str  # dbt's resource type
    fqn: tuple[str, ...]
    folder: str  # as a group's name
    parents: frozenset[str]
    file: str = ""  # without its folder
    is_versioned: bool = False
    is_external: bool = False  # a model of another project
    is_run: bool = True  # by `dbt build`

    @property
    def name(self) -> str:
        return ".".join(self.fqn)

    @property
    def is_test(self) -> bool:
        return self.type in ("test", "unit_test")


@dataclass(frozen=True)
class Manifest:
    project: str
    adapter: str
    schema: int
    resources: dict[str, Resource]  # by unique id
    content: bytes

    def line_of(self, resource: Resource) -> int:
        return self._lines.get(resource.id, 1)

    @cached_property
    def _lines(self) -> dict[str, int]:
        """The line on which each resource's id is first a key."""
        lines: dict[str, int] = {}
        line, position = 1, 0
        for found in re.finditer(rb'"(\w+\.[^"]*+)":', self.content):
            line += self.content.count(b"\n", position, found.start())
            position = found.start()
            if (key := found[1].decode(errors="replace")) in self.resources:
                lines.setdefault(key, line)
        return lines


def read_manifest(path: str) -> Manifest:
    content = read_bytes(path)
    data = _parse(path, content)
    metadata = _validated(path, _Heading, data).metadata
    schema = _known_schema(path, metadata.dbt_schema_version)
    nodes = _nodes(path, data)
    project = _project(metadata, nodes.values())
    enabled = {key: node for key, node in sorted(nodes.items()) if node.config.enabled is not False}
    resources = {key: _resource(key, node, project) for key, node in enabled.items()}
    return Manifest(project, metadata.adapter_type or "", schema, resources, content)


def _parse(path: str, content: bytes) -> object:
    """Returns the JSON, unless it would take far more memory than a manifest of its size."""
    objects = content.count(b"{")
    if objects > _MAX_OBJECTS:
        refuse(path, 1, f"the file has more than {_MAX_OBJECTS:,} JSON objects; {_ADVICE}")
    if objects + content.count(b"[") + content.count(b",") > _MAX_VALUES:
        refuse(path, 1, f"the file has more than {_MAX_VALUES:,} JSON values; {_ADVICE}")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        refuse(path, getattr(error, "lineno", 1), f"this is not JSON ({error}); {_ADVICE}")


def _validated(path: str, model: type[_Model], data: object, *place: str) -> _Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, (*place, *first["loc"])))[:200] or "the top"
        refuse(path, 1, f"this is not a dbt manifest (at {where}: {first['msg']}); {_ADVICE}")


def _nodes(path: str, data: object) -> dict[str, _Node]:
    sections = list(_validated(path, _Sections, data))
    if sum(len(entries) for _, entries in sections) > _MAX_RESOURCES:
        refuse(path, 1, f"the manifest has more than {_MAX_RESOURCES:,} resources; split the project")
    nodes = {
        key: _validated(path, _Node, entry, name, key) for name, entries in sections for key, entry in entries.items()
    }
    if sum(len(node.depends_on.nodes) for node in nodes.values()) > MAX_DEPENDENCIES:
        refuse(path, 1, TOO_MANY_DEPENDENCIES)
    return nodes


def _known_schema(path: str, address: str) -> int:
    found = re.search(r"/manifest/v(\d{1,3})\b", address)
    if not found:
        refuse(path, 1, f"this is not a dbt manifest, but {address[:100]}; {_ADVICE}")
    if int(found[1]) not in _SCHEMAS:
        known = f"{_SCHEMAS[0]} to {_SCHEMAS[-1]}"
        refuse(path, 1, f"the manifest has schema {found[1]}, and only {known} are read; write it with dbt 1.x")
    return int(found[1])


def _project(metadata: _Metadata, nodes: Iterable[_Node]) -> str:
    """Returns the project's name. An old manifest has only its MD5, so the package is found that matches."""
    packages = [name for name, _ in Counter(node.package_name for node in nodes).most_common()]
    for name in packages:
        if hashlib.md5(name.encode(errors="replace"), usedforsecurity=False).hexdigest() == metadata.project_id:
            return name
    return metadata.project_name or next(filter(None, packages), "dbt")


def _resource(key: str, node: _Node, project: str) -> Resource:
    file = PurePosixPath((node.original_file_path or "").replace("\\", "/"))
    parts = file.parent.parts or (f"{node.resource_type}s",)
    is_model = node.resource_type == "model"
    is_external = is_model and node.original_file_path == ""
    is_ephemeral = is_model and node.config.materialized == "ephemeral"
    is_empty = node.resource_type in _SKIPPED_IF_EMPTY and node.raw_code is not None and not node.raw_code.strip()
    return Resource(
        id=key,
        type=node.resource_type,
        fqn=tuple(node.fqn),
        folder=".".join(parts if node.package_name in (project, "") else (node.package_name, *parts)),
        parents=frozenset(node.depends_on.nodes),
        file=file.name,
        is_versioned=is_model and node.version is not None,
        is_external=is_external,
        is_run=not (node.resource_type in _NEVER_RUN or is_external or is_ephemeral or is_empty),
    )
