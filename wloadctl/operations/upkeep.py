"""Looking after the installation."""

from pathlib import Path

from wloadctl.contract.states import FireResult
from wloadctl.contract.upkeep import Backup, BackupJson, Doctor, FindingJson, Prune, PrunedJson, RestoredJson
from wloadctl.contract.validation import validate
from wloadctl.errors import Refusal
from wloadctl.operations.calls import Call, Done
from wloadctl.operations.context import AppContext
from wloadctl.operations.doctor import examine
from wloadctl.operations.handlers import answers, handles
from wloadctl.operations.partitions import held_json
from wloadctl.operations.pruning import Pruning
from wloadctl.store import database
from wloadctl.store.restoring import restore_store


@answers(Doctor)
def doctor(context: AppContext, request: Doctor) -> list[FindingJson]:
    return examine(context)


@answers(Backup)
def backup(context: AppContext, request: Backup) -> BackupJson:
    path = Path(request.file)
    if path.exists():
        raise Refusal(f"{path} exists; name a new file")
    if context.store.engine.url.query.get("mode") == "memory":
        raise Refusal(f"the home {context.home.path} has no store yet, so there is nothing to back up; check --home")
    try:
        database.back_up(context.store.engine, path)
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None
    return {"file": request.file, "bytes": path.stat().st_size}


def restore_locally(context: AppContext, file: str, actor: str) -> RestoredJson:
    validate(Backup(file=file))  # the name goes into the audit trail
    changes = restore_store(context.home, context.config.database, Path(file), actor, context.site)
    held = [held_json(context, fire) for fire in changes.fires if fire.result is FireResult.HELD]
    return {
        "file": file,
        "held": held,
        "paused": [record.number for record in changes.runs if record.paused],
        "paused_backfills": [record.number for record in changes.backfills if record.paused],
    }


@handles(Prune)
async def prune(call: Call, request: Prune) -> PrunedJson:
    days = request.days
    if days is None and not (days := call.context.config.retention_days):
        raise Refusal("retention_days is 0, which keeps everything; say how much to keep with --days")
    answer: PrunedJson = {"runs": await Pruning(call.daemon, call.actor.name).history(days), "days": days}
    return call.finish(Done(answer, []))
