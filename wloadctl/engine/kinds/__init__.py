"""One module for each kind of node. `nodes/kind.py` says what each may do."""

from wloadctl.engine.kinds.events import RecvEvent, SendEvent
from wloadctl.engine.kinds.filewatch import FileWatch
from wloadctl.engine.kinds.flow import Flow
from wloadctl.engine.kinds.group import Group
from wloadctl.engine.kinds.job import Job
from wloadctl.engine.kinds.marker import Marker
from wloadctl.engine.kinds.modivarv import SetVariable
from wloadctl.engine.kinds.try_catch import Catch, Finally, Try
from wloadctl.engine.kinds.unreadable import Unreadable
from wloadctl.engine.kinds.waitfor import WaitFor
from wloadctl.engine.nodes.kind import KINDS
from wloadctl.plan.tags import Kind

KINDS |= {
    Kind.SERIAL: Group(),
    Kind.PARALLEL: Group(),
    Kind.INCLUDE: Group(),
    Kind.TRY: Try(),
    Kind.CATCH: Catch(),
    Kind.FINALLY: Finally(),
    Kind.JOB: Job(),
    Kind.MARKER: Marker(),
    Kind.WAIT: Marker(),
    Kind.MODIVARV: SetVariable(),
    Kind.FLOW: Flow(),
    Kind.FILEWATCH: FileWatch(),
    Kind.SENDEVENT: SendEvent(),
    Kind.RECVEVENT: RecvEvent(),
    Kind.WAITFOR: WaitFor(),
    Kind.UNREADABLE: Unreadable(),
}
