"""What each class of run may do."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from wloadctl.contract.states import Alert, RunClass


class Rights(NamedTuple):
    be_current: bool  # count for its partition, so that other runs rely on it
    store_variables: bool  # unless it is for a chosen date; a child only if its parent may too
    send_events: bool  # or else they reach only trials
    make_stale: bool  # what was built on the work that it does again
    restart_interval: bool  # a schedule such as `5.days` counts from its end
    alerts: Set[Alert]


_ALL = frozenset(Alert)
IN_A_BACKFILL = frozenset({Alert.RECOVERED, Alert.APPROVAL})  # the first closes what a replaced run has opened
_TROUBLE = _ALL - {Alert.SUCCEEDED}  # its success does not mean that the plan's work was done

RIGHTS: Mapping[RunClass, Rights] = {
    RunClass.SCHEDULED: Rights(True, True, True, True, True, _ALL),
    RunClass.BY_HAND: Rights(True, True, True, True, True, _ALL),
    RunClass.BACKFILL: Rights(True, False, True, True, False, _ALL),
    RunClass.ARRIVAL: Rights(True, True, True, True, False, _ALL),
    RunClass.CHILD: Rights(True, True, True, True, False, _ALL),
    RunClass.PARTIAL: Rights(False, False, False, True, False, _TROUBLE),
    RunClass.TRIAL: Rights(False, False, False, False, False, _TROUBLE),
    RunClass.AD_HOC: Rights(False, False, True, False, False, _ALL),
}
