"""Makes one plan of a dbt project's manifest.json, with a job for each seed, model and snapshot."""

import os
from graphlib import CycleError

from wloadctl.importers.dbt.manifest import Manifest, read_manifest
from wloadctl.importers.dbt.selection import ANY_TYPE, Selection, select_steps
from wloadctl.importers.dbt.tally import TooMany
from wloadctl.importers.draft import Conversion, Draft, Table
from wloadctl.importers.reading import refuse
from wloadctl.importers.text import Names, folder_path, node_name, plan_name
from wloadctl.plan import limits

_SCHEMA_WITH_WILDCARDS = 9  # dbt 1.5 writes it
_ONE_WRITER = ("duckdb", "sqlite")
_SLOTS = 4
_JOB_TYPE = Table(
    {
        "command": "dbt {progname} --select {para}",
        "queue": "dbt",
        "successv": "[Done. PASS=]",
        "failedv": "[does not match any]",
        "warnningv": "[Warning in test]",
    },
    comment="Write dbt's whole path here if it is not on the daemon's PATH, and add options such as --target. "
    "dbt exits 0 when it finds nothing to run, so a job is judged by what it prints. Do not add --quiet.",
)


def convert(path: str, project_dir: str | None) -> Conversion:
    manifest = read_manifest(path)
    try:
        selections = select_steps(manifest.resources)
    except CycleError as error:
        refuse(path, 1, f"these depend on one another: {', '.join(error.args[1])}; mend the project and parse it again")
    except TooMany as error:
        refuse(path, 1, str(error))
    if not selections:
        refuse(path, 1, "the manifest has no seed, model, snapshot or test; run `dbt parse` in your project")
    if sum(map(_size, selections)) > limits.MAX_BYTES:
        refuse(path, 1, f"the plan would be larger than {limits.MAX_BYTES >> 20} MiB; split the project")
    name = plan_name(manifest.project)
    root = Draft("parallel", {"name": name})
    _choose_folder(root, path, project_dir)
    root.children += [
        Draft("env", text="DBT_QUIET=false", comments=["Jobs are judged by what dbt prints."]),
        Draft("env", text="DBT_LOG_LEVEL=info"),
    ]
    _add_jobs(root, selections, manifest)
    for resource in manifest.resources.values():
        if resource.type == "operation":
            root.note(manifest.line_of(resource), f"the hook {resource.id} now runs with every job, and not once")
        elif resource.is_external:
            root.note(manifest.line_of(resource), f"{resource.id} is another project's, and nothing waits for it")
    if manifest.adapter in _ONE_WRITER:
        queue = Table({"slots": 1}, comment=f"Only one process at a time can write to {manifest.adapter}.")
    else:
        queue = Table({"slots": _SLOTS}, comment="How many dbt processes run at once.")
    plan = Draft("plan", {"name": name}, [root], comments=["A manifest has no schedule. Add a <schedule> here."])
    return Conversion([plan], {("jobtype", "dbt"): _JOB_TYPE, ("queue", "dbt"): queue})


def _size(selection: Selection) -> int:
    """Returns about how many characters the job's selector and leans take."""
    return len(selection.arguments) + sum(map(len, selection.step.needs))


def _choose_folder(root: Draft, path: str, project_dir: str | None) -> None:
    folder = project_dir or os.path.dirname(os.path.dirname(path))
    root.fields["workdir"] = folder_path(folder)
    if not project_dir and not os.path.isfile(os.path.join(folder, "dbt_project.yml")):
        root.note(1, f"the jobs run in {folder}, which has no dbt_project.yml; name the project with --project-dir")


def _add_jobs(root: Draft, selections: list[Selection], manifest: Manifest) -> None:
    """Adds the jobs, in a group for each of the project's folders."""
    taken = Names()
    names = {each.step.name: taken.claim(node_name(each.step.name)) for each in selections}
    root.fields["name"] = taken.claim(root.name)
    groups: dict[str, Draft] = {}
    for selection in sorted(selections, key=_place):
        step = selection.step
        fields = {"name": names[step.name], "progname": selection.command, "para": selection.arguments}
        job = Draft("dbt", fields | {"lean": ", ".join(sorted(names[need] for need in step.needs))})
        _add_notes(job, selection, manifest)
        if (folder := step.subject.folder) not in groups:
            groups[folder] = Draft("parallel", {"name": taken.claim(node_name(folder))})
            root.children.append(groups[folder])
        groups[folder].children.append(job)


def _place(selection: Selection) -> tuple[str, str, int, str]:
    step = selection.step
    return step.subject.folder, step.subject.id, step.rank, step.name


def _add_notes(job: Draft, selection: Selection, manifest: Manifest) -> None:
    """Notes where the job differs from `dbt build`. One that would build another job's resource is made to fail."""
    subject = selection.step.subject
    if selection.clash:
        del job.fields["para"]
        stranger = selection.clash.stranger
        job.fail_when_run(manifest.line_of(subject), f"no selector tells it from {stranger.id}, so rename one of them")
        return
    if selection.command == ANY_TYPE:
        job.note(manifest.line_of(subject), f"that `dbt build` runs a {subject.type} by itself is a guess")
    if selection.has_wildcards and manifest.schema < _SCHEMA_WITH_WILDCARDS:
        job.note(manifest.line_of(subject), "its selector needs dbt 1.5 or later, and an older one wrote the manifest")
    for each in selection.step.resources:
        if each.parents != manifest.resources[each.id].parents:
            job.note(
                manifest.line_of(each),
                f"no selector tells {each.id} from a test of other models, so it runs after those too, and what is "
                "built on its own models may not wait for it; give it a name of its own",
            )
