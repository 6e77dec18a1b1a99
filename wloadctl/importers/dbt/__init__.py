"""Makes one plan of a dbt project's manifest.json, with a job for each seed, model and snapshot."""

import os
import re
import shlex
from collections import defaultdict
from graphlib import CycleError

from wloadctl.importers.dbt.manifest import Manifest, Resource, read_manifest
from wloadctl.importers.dbt.order import Step, build_order
from wloadctl.importers.draft import Conversion, Draft, Table
from wloadctl.importers.reading import refuse
from wloadctl.importers.text import Names, folder_path, node_name, plan_name, printable

_VERBS = {"seed": "seed", "model": "run", "snapshot": "snapshot", "test": "test", "unit_test": "test"}
_ONE_WRITER = ("duckdb", "sqlite")
_SLOTS = 4
_JOB_TYPE = Table(
    {
        "command": "dbt {progname} --select {para}",
        "queue": "dbt",
        "failedv": "[does not match any]",
        "warnningv": "[Warning in test]",
    },
    comment="Write dbt's whole path here if it is not on the daemon's PATH, and add options such as --target. "
    "dbt exits 0 when it cannot find what it is to run, which failedv makes a failure.",
)


def convert(path: str, project_dir: str | None) -> Conversion:
    manifest = read_manifest(path)
    try:
        steps = build_order(manifest.resources)
    except CycleError as error:
        refuse(path, 1, f"these depend on one another: {', '.join(error.args[1])}; mend the project and parse it again")
    if not steps:
        refuse(path, 1, "the manifest has no seed, model, snapshot or test; run `dbt parse` in your project")
    name = plan_name(manifest.project)
    root = Draft("parallel", {"name": name})
    _choose_folder(root, path, project_dir)
    _add_jobs(root, steps, manifest)
    for resource in manifest.resources.values():
        if resource.kind == "operation":
            root.note(manifest.line_of(resource), f"the hook {resource.id} now runs with every job, and not once")
        elif resource.kind == "external":
            root.note(manifest.line_of(resource), f"{resource.id} is another project's, and nothing waits for it")
    if manifest.adapter in _ONE_WRITER:
        queue = Table({"slots": 1}, comment=f"Only one process at a time can write to {manifest.adapter}.")
    else:
        queue = Table({"slots": _SLOTS}, comment="How many dbt processes run at once.")
    plan = Draft("plan", {"name": name}, [root], comments=["A manifest has no schedule. Add a <schedule> here."])
    return Conversion([plan], {("jobtype", "dbt"): _JOB_TYPE, ("queue", "dbt"): queue})


def _choose_folder(root: Draft, path: str, project_dir: str | None) -> None:
    folder = project_dir or os.path.dirname(os.path.dirname(path))
    root.fields["workdir"] = folder_path(folder)
    if not project_dir and not os.path.isfile(os.path.join(folder, "dbt_project.yml")):
        root.note(1, f"the jobs run in {folder}, which has no dbt_project.yml; name the project with --project-dir")


def _add_jobs(root: Draft, steps: list[Step], manifest: Manifest) -> None:
    """Adds the jobs, in a group for each of the project's folders."""
    taken = Names()
    names = {step.name: taken.claim(node_name(step.name)) for step in steps}
    root.fields["name"] = taken.claim(root.name)
    groups: dict[str, Draft] = {}
    selections = _Selections(manifest)
    for step in sorted(steps, key=lambda step: (step.subject.folder, step.subject.id, step.rank, step.name)):
        kind = step.resources[0].kind
        fields = {"name": names[step.name], "progname": _VERBS.get(kind, "build"), "para": selections.of(step)}
        job = Draft("dbt", fields | {"lean": ", ".join(sorted(names[need] for need in step.needs))})
        if kind not in _VERBS:
            job.note(manifest.line_of(step.subject), f"that `dbt build` runs a {kind} by itself is a guess")
        if (folder := step.subject.folder) not in groups:
            groups[folder] = Draft("parallel", {"name": taken.claim(node_name(folder))})
            root.children.append(groups[folder])
        groups[folder].children.append(job)


class _Selections:
    """Writes dbt's selectors. A name selects all that lies in a folder of that name too, which must be excluded."""

    def __init__(self, manifest: Manifest) -> None:
        self._below: dict[tuple[str, str], list[Resource]] = defaultdict(list)
        for resource in manifest.resources.values():
            parts = ".".join(resource.fqn).split(".")
            for length in range(1, len(parts)):
                self._below[resource.kind, ".".join(parts[:length])].append(resource)

    def of(self, step: Step) -> str:
        chosen = {_selector(each) for each in step.resources}
        others = {_selector(other) for each in step.resources for other in self._below[each.kind, ".".join(each.fqn)]}
        excluded = sorted(others - chosen)
        return shlex.join([*sorted(chosen), *(["--exclude", *excluded] if excluded else [])])


def _selector(resource: Resource) -> str:
    """Returns the resource's full name, with a wildcard for each character that means something in a selector."""
    return "fqn:" + re.sub(r"[^\w.-]", "?", printable(".".join(resource.fqn)))
