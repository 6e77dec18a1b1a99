"""Reads the part of a manifest.json that says what dbt builds, and from what."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

from pydantic import BaseModel, Field, ValidationError

from wloadctl.importers.reading import read_bytes, refuse, require_few_jobs

_SCHEMAS = range(4, 13)
_ADVICE = "give the target/manifest.json that `dbt parse` writes"


class _Dependencies(BaseModel):
    nodes: list[str] = Field(default_factory=list)


class _Config(BaseModel):
    enabled: bool | None = True
    materialized: str | None = None


class _Node(BaseModel):
    resource_type: str
    package_name: str = ""
    fqn: list[str] = Field(min_length=1)
    original_file_path: str | None = None
    depends_on: _Dependencies = _Dependencies()
    config: _Config = _Config()


class _Metadata(BaseModel):
    dbt_schema_version: str
    project_name: str | None = None
    project_id: str | None = None
    adapter_type: str | None = None


class _Heading(BaseModel):
    metadata: _Metadata


class _File(_Heading):
    nodes: dict[str, _Node]
    sources: dict[str, _Node] = Field(default_factory=dict)
    unit_tests: dict[str, _Node] = Field(default_factory=dict)
    functions: dict[str, _Node] = Field(default_factory=dict)


@dataclass(frozen=True)
class Resource:
    id: str
    kind: str  # dbt's resource type, or `ephemeral`, or `external` for a model of another project
    fqn: tuple[str, ...]
    folder: str  # as a group's name
    parents: frozenset[str]


@dataclass(frozen=True)
class Manifest:
    project: str
    adapter: str
    resources: dict[str, Resource]  # by unique id
    content: bytes

    def line_of(self, resource: Resource) -> int:
        return self.content.count(b"\n", 0, max(self.content.find(f'"{resource.id}":'.encode(errors="replace")), 0)) + 1


def read_manifest(path: str) -> Manifest:
    content = read_bytes(path)
    try:
        data = json.loads(content)
        _require_known_schema(path, _Heading.model_validate(data).metadata.dbt_schema_version)
        file = _File.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the top"
        refuse(path, 1, f"this is not a dbt manifest (at {place}: {first['msg']}); {_ADVICE}")
    except (ValueError, RecursionError) as error:
        refuse(path, getattr(error, "lineno", 1), f"this is not JSON ({error}); {_ADVICE}")
    nodes = file.nodes | file.sources | file.unit_tests | file.functions
    require_few_jobs(path, len(nodes))
    project = _project(file)
    enabled = {key: node for key, node in sorted(nodes.items()) if node.config.enabled is not False}
    resources = {key: _resource(key, node, project) for key, node in enabled.items()}
    return Manifest(project, file.metadata.adapter_type or "", resources, content)


def _require_known_schema(path: str, address: str) -> None:
    found = re.search(r"/manifest/v(\d{1,3})\b", address)
    if not found:
        refuse(path, 1, f"this is not a dbt manifest, but {address[:100]}; {_ADVICE}")
    if int(found[1]) not in _SCHEMAS:
        known = f"{_SCHEMAS[0]} to {_SCHEMAS[-1]}"
        refuse(path, 1, f"the manifest has schema {found[1]}, and only {known} are read; write it with dbt 1.x")


def _project(file: _File) -> str:
    """Returns the project's name. An old manifest has only its MD5, so the package is found that matches."""
    packages = [name for name, _ in Counter(node.package_name for node in file.nodes.values()).most_common()]
    for name in packages:
        if hashlib.md5(name.encode(errors="replace"), usedforsecurity=False).hexdigest() == file.metadata.project_id:
            return name
    return file.metadata.project_name or next(filter(None, packages), "dbt")


def _resource(key: str, node: _Node, project: str) -> Resource:
    kind = node.resource_type
    if kind == "model" and node.original_file_path == "":
        kind = "external"
    elif kind == "model" and node.config.materialized == "ephemeral":
        kind = "ephemeral"
    parts = PurePosixPath((node.original_file_path or "").replace("\\", "/")).parent.parts or (f"{kind}s",)
    folder = ".".join(parts if node.package_name in (project, "") else (node.package_name, *parts))
    return Resource(key, kind, tuple(node.fqn), folder, frozenset(node.depends_on.nodes))
