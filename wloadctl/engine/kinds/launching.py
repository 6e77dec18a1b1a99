"""From a job's attributes to the order that an agent is given to start it."""

import codecs
import hashlib
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from wloadctl.agents.host.folders import code_path
from wloadctl.agents.interface import ContainerSpec, Launch, PostCommand, Search
from wloadctl.contract.states import Outcome
from wloadctl.engine.nodes.outcomes import OUTCOME_OF_LIST, Lists, classify
from wloadctl.engine.nodes.scope import NodeScope
from wloadctl.engine.plan_folder import fix_folder
from wloadctl.engine.records import Attempt
from wloadctl.engine.triggers.due_times import previous_duetime
from wloadctl.errors import Refusal
from wloadctl.expr import Command
from wloadctl.plan import attributes as attr
from wloadctl.plan.plan import Plan
from wloadctl.plan.values import NO_IMAGE, mount


def key_of(scope: NodeScope, number: int) -> str:
    """Names an attempt on its agent. It goes by the node's name, so it still holds when the run takes a newer plan."""
    return f"{scope.run.folder}/{hashlib.blake2b(scope.node.name.encode(), digest_size=8).hexdigest()}.{number}"


def command_of(scope: NodeScope) -> Command:
    """The job's command, with the nearest `exppara` that is not empty."""
    commands = scope.node.commands
    if len(commands) > 1 and (setting := scope.node.setting(attr.EXPPARA)) and (chosen := setting.choose(scope)):
        return commands[list(setting.choices()).index(chosen.setting)]
    return commands[-1]


def described(scope: NodeScope) -> str:
    """The job's command for people to read. Only its host knows where the code is, so that goes by its variable."""
    line, code = command_of(scope).describe(scope), scope.run.plan.source.code
    return line.replace(code_path(code), "$WLOADCTL_CODE") if code else line


def image_of(scope: NodeScope) -> str | None:
    return None if (image := scope[attr.IMAGE]) == NO_IMAGE else image


def outcome_lists(scope: NodeScope) -> Lists:
    """The lists that the plan gives the job, nearest first."""
    given = [chosen for each in attr.OUTCOME_LISTS if scope.node.has(each) and (chosen := scope.choose(each))]
    given.sort(key=lambda chosen: -chosen.setting.depth)
    return {OUTCOME_OF_LIST[chosen.setting.attribute]: listed for chosen in given if (listed := chosen.value)}


def log_encoding(plan: Plan, of_attempt: str | None) -> str:
    """The encoding of an attempt's output. One from before there was a `logencoding` has that of its plan's text."""
    return of_attempt or ("utf-8" if codecs.lookup(plan.encoding).name.startswith("utf") else plan.encoding)


def search(scope: NodeScope, lists: Lists) -> Search:
    plan, printed_in = scope.run.plan, scope.run.live[scope.node].encoding
    texts = tuple(listed.text for listed in lists.values() if listed.text)
    return Search(texts, (plan.encoding, log_encoding(plan, printed_in)), message="getjretmsg" in plan.functions)


def launch(scope: NodeScope, attempt: Attempt) -> Launch | None:
    """The order to start the attempt. There is none while it lacks secrets, which the scope has as `unfetched`."""
    try:
        order = _order(scope, attempt)
    except Refusal:
        if scope.unfetched:  # a stand-in may be what was refused
            return None
        raise
    return None if scope.unfetched else order


def _order(scope: NodeScope, attempt: Attempt) -> Launch:
    assert attempt.key and attempt.agent
    command, lists = command_of(scope), outcome_lists(scope)
    prevshell, nextshell = scope[attr.PREVSHELL], scope[attr.NEXTSHELL]
    values: dict[str, str] = {}
    line = command.render(scope, values)
    before = prevshell.render(scope, values) if prevshell else ""
    after = _post_command(nextshell.render(scope, values), lists) if nextshell else None
    env = {f"WLOADCTL_{name.upper()}": value for name, value in scope.built_in().items()}
    env["WLOADCTL_AGENT"] = attempt.agent
    zone = scope.world.site.zone_of(scope.run.plan)
    env["WLOADCTL_DUETIME"] = _iso(scope.run.record.duetime, zone)
    env["WLOADCTL_PREVDUETIME"] = _iso(previous_duetime(scope.world, scope.run), zone)
    if code := scope.run.plan.source.code:
        env["WLOADCTL_CODE"] = code_path(code)
    for name, template in (scope[attr.ENV] or {}).items():
        env[name] = template.render(scope)
    return Launch(
        attempt.key,
        line,
        env | values,
        folder=fix_folder(scope.world, scope.run),
        workdir=scope[attr.WORKDIR] or "",
        script=command.first_word(scope),
        before=before,
        after=after,
        shell=scope[attr.SHELL] or "",
        envfile=scope[attr.ENVFILE] or "",
        maxlog=scope[attr.MAXLOG],
        maxmemory=scope[attr.MAXMEMORY],
        timeout=scope[attr.TIMEOUT] or None,
        grace=attempt.grace,
        search=search(scope, lists),
        outputs=True,
        secrets=scope.secrets,
        encoding=log_encoding(scope.run.plan, attempt.encoding),
        verbatim=scope[attr.VERBATIM],
        code=code,
        container=_container(scope, attempt.image, attempt.agent) if attempt.image else None,
    )


def _container(scope: NodeScope, image: str, agent: str) -> ContainerSpec:
    mounts = (mount(template.render(scope)) for template in (scope[attr.MOUNT] or {}).values())
    nearest = {each.inside: each for each in mounts}
    return ContainerSpec(image, tuple(nearest.values()), scope.world.site.runtime(agent))


@lru_cache(maxsize=64)  # all jobs of a run have the same
def _iso(time: float, zone: ZoneInfo) -> str:
    return datetime.fromtimestamp(time, zone).isoformat(timespec="seconds")


def _post_command(command: str, lists: Lists) -> PostCommand:
    required = lists[Outcome.SUCCESS].text if Outcome.SUCCESS in lists else None
    codes = (code for code in range(256) if classify(code, lists, [required or ""])[0] is Outcome.SUCCESS)
    forbidden = (listed.text for outcome, listed in lists.items() if listed.text and outcome is not Outcome.SUCCESS)
    return PostCommand(command, frozenset(codes), required, tuple(forbidden))
