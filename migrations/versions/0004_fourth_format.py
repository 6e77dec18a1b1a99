"""The fourth format: partitions, run classes, caveats, backfills, deadlines, code and people."""

import hashlib
import json
from collections import defaultdict

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

DOCUMENT = sa.JSON(none_as_null=True)
PASSED = ("succeeded", "warning")
CLASSES = {
    "schedule": "scheduled",
    "manual": "by hand",
    "backfill": "backfill",
    "arrival": "arrival",
    "flow": "child",
    "file": "of a plan file",
}
NEVER_CURRENT = ("partial", "trial", "of a plan file")


def upgrade() -> None:
    _add()
    connection = op.get_bind()
    tables = sa.MetaData()
    names = "runs pruned_runs partitions nodes attempts audit plans outbox backfills tokens"
    tables.reflect(connection, only=names.split())
    for column in (column for table in tables.tables.values() for column in table.c):
        if isinstance(column.type, sa.JSON):
            column.type.none_as_null = True
    runs, pruned, plans = (tables.tables[name] for name in ("runs", "pruned_runs", "plans"))
    for plan in connection.scalars(sa.select(runs.c.plan).union(sa.select(pruned.c.plan))).all():
        _convert_plan(connection, tables.tables, plan)
    _acknowledge_settled_children(connection, runs)
    _gather_backfills(connection, runs, tables.tables["backfills"])
    _name_incidents(connection, runs, tables.tables["outbox"])
    _note_requesters(connection, runs, tables.tables["audit"])
    _note_setters(connection, plans, tables.tables["audit"])
    _note_makers(connection, tables.tables["tokens"], tables.tables["audit"])
    _note_failures(connection, runs, tables.tables["nodes"], tables.tables["attempts"])
    for name, gaps in connection.execute(sa.select(plans.c.name, plans.c.gaps)).all():
        for gap in gaps:
            gap["reason"] = f"it could not start before the next due time, and catchup is {gap.pop('catchup')}"
        connection.execute(plans.update().where(plans.c.name == name).values(gaps=gaps))
    _remove_and_constrain()


def _acknowledge_settled_children(connection: sa.Connection, runs: sa.Table) -> None:
    """A failed child needed nobody once its parent did not, so it must not hold its date back now."""
    parent = runs.alias()
    is_open = sa.and_(
        parent.c.state == "failed",
        parent.c.acknowledged_at.is_(None),
        parent.c.parent.is_not(None) | parent.c.replaced_by.is_(None),
    )
    is_wanted = sa.select(1).where(
        parent.c.number == runs.c.parent, parent.c.state.in_(("queued", "running")) | is_open
    )
    settled = (
        runs.c.state == "failed",
        runs.c.parent.is_not(None),
        runs.c.acknowledged_at.is_(None),
        ~is_wanted.exists(),
    )
    while connection.execute(runs.update().where(*settled).values(acknowledged_at=runs.c.ended_at)).rowcount:
        pass


def _gather_backfills(connection: sa.Connection, runs: sa.Table, backfills: sa.Table) -> None:
    """Makes a backfill of the runs that one command has queued, which were all created at the same moment."""
    columns = (runs.c[name] for name in ("number", "plan", "created_at", "rundate", "state", "ended_at"))
    groups = defaultdict(list)
    for run in connection.execute(sa.select(*columns).where(runs.c.trigger == "backfill").order_by(runs.c.number)):
        groups[run.plan, run.created_at].append(run)
    for number, ((plan, created_at), group) in enumerate(groups.items(), 1):
        states = {"running" if run.state == "queued" else run.state for run in group}
        state = next(each for each in ("running", "cancelled", "failed", "warning", "succeeded") if each in states)
        ended_at = None if state == "running" else max(run.ended_at for run in group)
        unclean = {str(run.number): run.state for run in group if run.state in ("cancelled", "failed", "warning")}
        span = {"plan": plan, "first": group[0].rundate, "last": group[-1].rundate, "size": len(group)}
        result = {"state": state, "ended_at": ended_at, "unclean": unclean, "end_alerted": ended_at and state}
        blank = {"reason": "", "paused": False, "cancelling": False, "failures": 0, "failure_alerted": False}
        row = {"number": number, "created_at": created_at, "incidents": []} | span | result | blank
        connection.execute(backfills.insert(), row)
        members = [{"number": run.number, "backfill": number, "backfilling": run.ended_at is None} for run in group]
        _update(connection, runs, members, ["number"], ["backfill", "backfilling"])


def _name_incidents(connection: sa.Connection, runs: sa.Table, outbox: sa.Table) -> None:
    """Gives each run that has told of a failure an incident, and the alerts that wait theirs and a severity."""
    numbers = connection.scalars(sa.select(runs.c.number).where(runs.c.troubled))
    _update(connection, runs, [{"number": n, "incidents": [f"run {n}"]} for n in numbers], ["number"], ["incidents"])
    is_good_news = (outbox.c.event == "daemon") & outbox.c.text.like("% again")
    severity = sa.case(
        (outbox.c.event.in_(("recovered", "succeeded")) | is_good_news, "success"),
        (outbox.c.event.in_(("warning", "late")), "warning"),
        else_="failure",
    )
    incident = sa.case((outbox.c.event.in_(("failed", "recovered")), "run " + sa.cast(outbox.c.run, sa.Text)))
    connection.execute(outbox.update().values(severity=severity, incident=incident))


def _note_requesters(connection: sa.Connection, runs: sa.Table, audit: sa.Table) -> None:
    """Keeps whoever started or repaired a run from approving it, should it move onto a plan that has approvers."""
    acts = ("trigger", "resume", "rerun", "pass", "skip", "release", "kill", "cancel", "var set", "var unset")
    query = sa.select(audit.c.run, audit.c.actor, audit.c.action, audit.c.node).where(audit.c.action.in_(acts))
    found = defaultdict(list)
    for run, actor, action, node in connection.execute(query.where(audit.c.run.is_not(None)).distinct()):
        found[run].append({"name": actor, "makers": [], "act": action, "run": run, "node": node})
    _update(
        connection, runs, [{"number": n, "requesters": each} for n, each in found.items()], ["number"], ["requesters"]
    )


def _note_setters(connection: sa.Connection, plans: sa.Table, audit: sa.Table) -> None:
    """Likewise for whoever gave a plan's stored variable the value that it has."""
    query = sa.select(audit.c.plan, audit.c.detail, audit.c.actor).order_by(audit.c.id)
    found = connection.execute(query.where(audit.c.action == "var set", audit.c.run.is_(None)))
    actors = {(plan, detail): actor for plan, detail, actor in found}
    for plan, variables in connection.execute(sa.select(plans.c.name, plans.c.variables)).all():
        setters = {
            name: {"name": actor, "makers": []}
            for name, value in variables.items()
            if (actor := actors.get((plan, f"{name}={value}")))
        }
        connection.execute(plans.update().where(plans.c.name == plan).values(setters=setters or None))


def _note_makers(connection: sa.Connection, tokens: sa.Table, audit: sa.Table) -> None:
    """Gives each token its makers, as far as the audit trail still has them."""
    makers: dict[str, list[str]] = {}
    query = sa.select(audit.c.actor, audit.c.detail).where(audit.c.action == "token create").order_by(audit.c.id)
    for actor, detail in connection.execute(query):
        makers[detail.partition(",")[0]] = [actor, *makers.get(actor, ())]
    _update(connection, tokens, [{"name": name, "makers": each} for name, each in makers.items()], ["name"], ["makers"])


def _note_failures(connection: sa.Connection, runs: sa.Table, nodes: sa.Table, attempts: sa.Table) -> None:
    """Marks what has ever failed, as far as its state and its attempts tell."""
    failures = attempts.c.outcome.in_(("error", "fatal", "timeout", "lost"))
    had_one = sa.select(1).where(attempts.c.run == nodes.c.run, attempts.c.node == nodes.c.node, failures).exists()
    connection.execute(nodes.update().where((nodes.c.state == "failed") | had_one).values(has_failed=True))
    has_one = runs.c.number.in_(sa.select(nodes.c.run).where(nodes.c.has_failed))
    connection.execute(runs.update().where((runs.c.state == "failed") | has_one).values(has_failed=True))


def _flag(name: str) -> sa.Column:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


def _add() -> None:
    added = {
        "plans": [
            sa.Column("restored_at", sa.Double),
            *(sa.Column(name, DOCUMENT) for name in ("calendars", "setters")),
            _flag("held_up"),
        ],
        "attempts": [sa.Column(name, sa.Text) for name in ("encoding", "code", "folder", "image", "image_digest")],
        "sources": [sa.Column("code", sa.Text)],
        "fires": [sa.Column("rundate", sa.Text)],
        "outbox": [
            sa.Column("severity", sa.Text, nullable=False, server_default="failure"),
            sa.Column("incident", sa.Text),
        ],
        "nodes": [
            *(sa.Column(name, sa.Boolean) for name in ("stranded", "has_failed")),
            sa.Column("hold_reason", sa.Text),
            sa.Column("exited_at", sa.Double),
            *(sa.Column(name, DOCUMENT) for name in ("earlier_children", "read")),
            *(sa.Column(name, DOCUMENT) for name in ("variables", "origins", "replaced_origins", "approvals")),
        ],
        "runs": [
            sa.Column("run_class", sa.Text, nullable=False, server_default="by hand"),
            sa.Column("replaced_by", sa.Integer),
            *(sa.Column(name, DOCUMENT) for name in ("replaces", "caveats", "recalled", "moved_on_from")),
            *(sa.Column(name, DOCUMENT) for name in ("origins", "repeated", "incidents", "follows", "judged")),
            *(sa.Column(name, sa.Integer) for name in ("backfill", "guarded_by")),
            *(sa.Column(name, DOCUMENT) for name in ("real_folder", "requesters")),
            *(sa.Column(name, sa.Text) for name in ("pause_reason", "request_fingerprint")),
            *map(_flag, ("backfilling", "has_failed")),
            *map(_flag, ("has_begun", "took_due_time", "has_open_caveat", "stranded", "stores_in_place")),
        ],
        "tokens": [
            *(sa.Column(name, DOCUMENT) for name in ("makers", "groups")),
            sa.Column("last_used_at", sa.Double),
            sa.Column("person", sa.Text),
            _flag("is_sign_in"),
        ],
        "pruned_runs": [_flag("intraday"), sa.Column("acknowledged_at", sa.Double)],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(table, column)
    for table, old, new in (
        ("links", "slot", "intraday_due"),
        ("links", "source_slot", "source_due"),
        ("pruned_runs", "trigger", "run_class"),
        ("pruned_runs", "unpassed", "odd_nodes"),
    ):
        op.alter_column(table, old, new_column_name=new)
    op.create_table(
        "partitions",
        sa.Column("plan", sa.Text, primary_key=True),
        sa.Column("rundate", sa.Text, primary_key=True),
        sa.Column("intraday_due", sa.Double, primary_key=True),
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("parameters", DOCUMENT),
        sa.Column("run", sa.Integer, nullable=False),
        sa.CheckConstraint("(parameters IS NULL) = (digest = '')", name="partitions_digest"),
        sqlite_with_rowid=False,
    )
    op.create_index("partitions_by_run", "partitions", ["run"], unique=True)
    op.create_table(
        "backfills",
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("plan", "first", "last", "state", "reason")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("size", "failures")),
        *(sa.Column(name, sa.Integer) for name in ("parallel", "max_failures")),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("paused", "cancelling", "failure_alerted")),
        *(sa.Column(name, DOCUMENT, nullable=False) for name in ("unclean", "incidents")),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("channels", DOCUMENT),
        sa.Column("end_alerted", sa.Text),
        sa.CheckConstraint("(state = 'running') = (ended_at IS NULL)", name="backfills_end"),
    )
    op.create_table(
        "deadlines",
        sa.Column("plan", sa.Text, primary_key=True),
        sa.Column("rundate", sa.Text, primary_key=True),
        sa.Column("intraday_due", sa.Double, primary_key=True),
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("ordinal", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("due", "deadline")),
        *(sa.Column(name, sa.Integer) for name in ("first_run", "run")),
        sa.Column("passed_at", sa.Double),
        sa.Column("parameters", DOCUMENT),
        sa.Column("cause", sa.Text),
        sa.CheckConstraint("run IS NOT NULL OR passed_at IS NULL", name="deadlines_pass_is_in_a_run"),
    )
    op.create_index("deadlines_by_time", "deadlines", ["deadline"])
    op.create_table("codes", sa.Column("digest", sa.Text, primary_key=True))
    op.create_table(
        "code_objects",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )


def _remove_and_constrain() -> None:
    op.drop_index("runs_by_slot", "runs")
    op.drop_index("runs_by_staleness", "runs")
    classes = ", ".join(f"'{each}'" for each in sorted({*CLASSES.values(), *NEVER_CURRENT}))
    with op.batch_alter_table("runs") as batch:
        for column in ("slot", "stale", "doubt", "first_passed_at"):
            batch.drop_column(column)
        batch.create_check_constraint("runs_class", f"run_class IN ({classes})")
        batch.create_check_constraint("runs_trial", "(run_class = 'trial') = (\"local\" OR ignore_errors)")
        batch.create_check_constraint("runs_replaced_by_another", "replaced_by <> number")
        batch.create_check_constraint("runs_place_is_kept_once_begun", "replaces IS NULL OR NOT has_begun")
        batch.create_check_constraint("runs_open_caveat", "caveats IS NOT NULL OR NOT has_open_caveat")
        batch.create_check_constraint("runs_backfilling", "backfill IS NOT NULL OR NOT backfilling")
    op.create_index("runs_by_backfill", "runs", ["backfill", "state"])
    op.create_index("runs_by_class", "runs", ["plan", "run_class", "rundate"])
    op.create_index("runs_by_caveat", "runs", ["has_open_caveat"])
    for table, column in (("nodes", "stale_at"), ("pruned_runs", "slot")):
        with op.batch_alter_table(table, table_kwargs={"sqlite_with_rowid": False}) as batch:
            batch.drop_column(column)


def _convert_plan(connection: sa.Connection, tables: dict[str, sa.Table], plan: str) -> None:
    kept, pruned = _kept_runs(connection, tables, plan), _pruned_runs(connection, tables, plan)
    _note_old_replacements(kept)
    groups = defaultdict(list)
    for run in (*pruned, *kept):
        if run["run_class"] not in NEVER_CURRENT:
            groups[run["rundate"], run["duetime"] if run["intraday"] else 0, _digest(run["new_parameters"])].append(run)
    partitions = []
    for (rundate, due, digest), group in groups.items():
        if current := _choose_current(group):
            key = {"plan": plan, "rundate": rundate, "intraday_due": due, "digest": digest}
            partitions.append(key | {"parameters": current["new_parameters"], "run": current["number"]})
    if partitions:
        connection.execute(tables["partitions"].insert(), partitions)
    for run in kept:
        counts = not run["replaced_by"] and run["state"] != "cancelled"
        run["has_open_caveat"] = bool(run["doubt"] or (run["caveats"] and counts))
        run["parameters"] = run["new_parameters"]
        run["stores"] &= run["run_class"] not in NEVER_CURRENT
    names = "run_class replaced_by caveats has_begun has_open_caveat parameters stores"
    _update(connection, tables["runs"], kept, ["number"], names.split())
    names = "run_class intraday acknowledged_at odd_nodes"
    _update(connection, tables["pruned_runs"], pruned, ["plan", "rundate", "number"], names.split())


def _update(connection: sa.Connection, table: sa.Table, rows: list[dict], keys: list[str], names: list[str]) -> None:
    statement = table.update().where(*(table.c[key] == sa.bindparam(f"the_{key}") for key in keys))
    values = [{f"the_{key}": row[key] for key in keys} | {name: row[name] for name in names} for row in rows]
    if values:
        connection.execute(statement, values)


def _kept_runs(connection: sa.Connection, tables: dict[str, sa.Table], plan: str) -> list[dict]:
    runs, nodes, attempts, audit = (tables[name] for name in ("runs", "nodes", "attempts", "audit"))
    reopened = sa.select(sa.func.max(audit.c.at)).where(
        audit.c.run == runs.c.number, audit.c.action.concat("").in_(("resume", "rerun", "pass"))
    )
    has_job = sa.select(1).where(attempts.c.run == runs.c.number, attempts.c.key.is_not(None)).exists()
    has_child = sa.select(1).where(nodes.c.run == runs.c.number, nodes.c.child.is_not(None)).exists()
    columns = [each for each in runs.c if each.name not in ("variables", "storable", "shape", "job_types")]
    query = sa.select(*columns, reopened.scalar_subquery().label("reopened_at"), (has_job | has_child).label("worked"))
    found = [dict(row) for row in connection.execute(query.where(runs.c.plan == plan)).mappings()]
    for run in found:
        is_trial = run["local"] or run["ignore_errors"]
        run["run_class"] = "trial" if is_trial else "partial" if run["only"] is not None else CLASSES[run["trigger"]]
        run["new_parameters"] = (
            run["parameters"] if run["parent"] else run["given"] | (run["parameters"] or {})
        ) or None
        run["has_begun"] = bool(run["worked"] or run["first_passed_at"] or run["state"] in PASSED)
        run["place"] = max(run["created_at"], run["reopened_at"] or 0), run["number"]
        caveats = [{"kind": "doubt", "node": None, "reason": run["doubt"]}] if run["doubt"] else []
        if run["stale"]:
            gates = sa.select(nodes.c.node).where(nodes.c.run == run["number"], nodes.c.stale_at.is_not(None))
            names = connection.scalars(gates).all() or [None]
            caveats += [{"kind": "stale", "node": name, "reason": run["stale"]} for name in names]
        run["caveats"] = caveats or None
    return found


def _pruned_runs(connection: sa.Connection, tables: dict[str, sa.Table], plan: str) -> list[dict]:
    """A failure that was pruned needed nobody, so it counts as acknowledged."""
    pruned, runs = tables["pruned_runs"], tables["runs"]
    found = [dict(row) for row in connection.execute(sa.select(pruned).where(pruned.c.plan == plan)).mappings()]
    for run in found:
        next_kept = sa.select(runs.c.created_at).where(runs.c.number > run["number"]).order_by(runs.c.number).limit(1)
        run["place"] = connection.scalar(next_kept) or 0, run["number"]
        run["run_class"], run["intraday"] = CLASSES[run["run_class"]], bool(run["slot"])
        run["acknowledged_at"] = run["duetime"] if run["state"] == "failed" else None
        run["odd_nodes"] = {name: ["failed", False, 1, None] for name in run["odd_nodes"]}
        run["new_parameters"], run["replaced_by"], run["has_begun"] = run["parameters"] or None, None, True
    return found


def _note_old_replacements(kept: list[dict]) -> None:
    """Keeps out of the morning report each failure and stale run that the third format's rules left out of it."""
    passes = defaultdict(list)
    for run in kept:
        if run["state"] in PASSED:
            for key in (run["rundate"], run["duetime"], json.dumps(run["parameters"])):
                passes[key].append(run)
    for run in kept:
        later = []
        if run["state"] == "failed" and not run["parent"]:
            key = (
                json.dumps(run["parameters"]) if run["parameters"] else run["duetime" if run["intraday"] else "rundate"]
            )
            later = [each for each in passes[key] if _mended(each, run)]
        elif run["stale"] and run["state"] in PASSED:
            later = [each for each in passes[run["rundate"]] if _refreshed(each, run)]
        run["replaced_by"] = max((each["number"] for each in later), default=None)


def _mended(passed: dict, failed: dict) -> bool:
    same_part = all(passed[name] == failed[name] for name in ("only", "with_downstream"))
    return (
        (passed["first_passed_at"] or passed["ended_at"]) >= failed["ended_at"]
        and not passed["parent"]
        and (passed["run_class"] != "trial" or failed["run_class"] == "trial")
        and (passed["trigger"] != "file" or failed["trigger"] == "file")
        and (passed["only"] is None or same_part)
    )


def _refreshed(passed: dict, stale: dict) -> bool:
    return (
        passed["number"] > stale["number"]
        and stale["slot"] in (0, passed["slot"])
        and (not passed["parameters"] or not stale["parameters"] or passed["parameters"] == stale["parameters"])
        and passed["run_class"] not in NEVER_CURRENT
    )


def _choose_current(group: list[dict]) -> dict | None:
    """The run of a partition that was last created or reopened, leaving out any that was cancelled before it began."""
    candidates = [run for run in group if not run["replaced_by"]]
    if not candidates:
        return None
    current = max(candidates, key=lambda run: (run["state"] != "cancelled" or run["has_begun"], run["place"]))
    others = [run for run in candidates if run is not current]
    for run in others:
        run["replaced_by"] = current["number"]
    return current


def _digest(parameters: dict | None) -> str:
    return hashlib.sha256(json.dumps(sorted(parameters.items())).encode()).hexdigest() if parameters else ""
