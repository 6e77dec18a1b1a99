"""Starting runs."""

from collections.abc import Mapping
from typing import Annotated, TypedDict, final

from wloadctl.contract.fields import (
    NOTHING,
    About,
    Downstream,
    DryRun,
    Only,
    Ordinal,
    Reason,
    Target,
    Texts,
    Time,
    When,
)
from wloadctl.contract.request import Command, Request, role_for_target
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route
from wloadctl.contract.runs import RunJson, StaleRunJson
from wloadctl.contract.states import RunState

# It comes from a command that will wait for its run. An embedded daemon then works on that run, in that environment.
Environment = Mapping[str, str]

WouldRunJson = TypedDict("WouldRunJson", {"name": str, "type": str, "if": str | None, "times": int})


@final
class PreviewJson(TypedDict):
    """The answer to a dry run."""

    run: int
    rundate: str
    duetime: Time
    state: Annotated[RunState, About("Where the run would stand at once, such as queued.")]
    variables: dict[str, str]
    stores_variables: Annotated[list[str], About("Those that it may store for later runs, such as a business date.")]
    would_run: list[WouldRunJson]
    would_stop: list[str]
    would_make_stale: list[StaleRunJson]
    changed_files: list[str]
    notes: list[str]


@final
class TriggeredJson(RunJson):
    repeated: bool
    notes: list[str]


_OF_ANY_RUN = ("reason", "dry_run", "variables", "date", "only", "downstream", "replaces")


class Trigger(Command[TriggeredJson | PreviewJson], name="trigger", role=Role.OPERATOR, by_plan=True):
    """Start a run. A repeat with the key of an earlier request for that plan gets that run, and starts nothing."""

    target: Target
    variables: Mapping[str, str] = NOTHING
    date: When | None = None
    only: Only = ()
    downstream: Downstream = False
    local: bool = False
    ignore_errors: bool = False
    encoding: str | None = None
    texts: Texts = NOTHING
    reason: Reason = ""
    dry_run: DryRun = False
    environment: Environment | None = None
    replaces: Annotated[str, About("A run whose partition it takes over, whatever its values.", means="run")] | None = (
        None
    )

    routes = (
        Route(
            "POST",
            "/plans/{name}/runs",
            "trigger",
            _OF_ANY_RUN,
            "Trigger",
            aliases={"name": "target"},
            creates="/runs/{run}",
        ),
        Route(
            "POST",
            "/runs",
            "run_file",
            (*_OF_ANY_RUN, "target", "encoding", "texts", "local", "ignore_errors"),
            "FileTrigger",
            role=Role.ADMIN,
            help="Start a run of a plan file that has not been loaded.",
        ),
    )

    def role_needed(self) -> Role:
        is_for_an_admin = self.environment is not None or self.local or self.ignore_errors
        return Role.ADMIN if is_for_an_admin else role_for_target(self, self.target)

    def receipt_key(self) -> None:
        """Returns no key, because the run itself keeps it, and a repeat is answered with that run as it then is."""


class TakeOver(Request[None], name="take_up", role=Role.ADMIN):
    """Have an embedded daemon work on a run that was in the hands of another, which has now ended."""

    run: Ordinal
    environment: Environment

    is_internal = True
