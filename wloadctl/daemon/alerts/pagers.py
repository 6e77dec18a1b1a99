"""The services that keep incidents, and how Apprise is made to open and close the right one. The courier uses it.

Left alone, Apprise would name an incident after the title, which differs in the recovery, or give them all one name.
"""

from typing import Any

import requests
from apprise.plugins.jira import JIRA_API_LOOKUP, NotifyJira
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP, NotifyOpsgenie

_KEY_ATTRIBUTES = ("dedup", "alias", "entity_id", "external_id", "thirdparty")  # where a plugin has the incident's key
_FOR_OPEN_INCIDENTS = ("acknowledge", "acknowledgement", "close", "delete", "note", "recovery", "resolve")
_CLOSED_BY_ALIAS = {NotifyOpsgenie: OPSGENIE_API_LOOKUP, NotifyJira: JIRA_API_LOOKUP}


# With Apprise today: PagerDuty, Opsgenie, Jira Service Management, Splunk On-Call, incident.io, ilert, Squadcast,
# FireHydrant, GoAlert, SIGNL4 and PagerTree.
def is_pager(service: Any) -> bool:
    """Whether the service can choose, by a message's type, between opening an incident and closing it."""
    return "map" in service.template_args.get("action", {}).get("values", ()) and bool(_key_attribute(service))


def _key_attribute(service: Any) -> str:
    return next((name for name in _KEY_ATTRIBUTES if hasattr(service, name)), "")


def aim_at(service: Any, key: str, url_names_action: bool) -> None:
    """Makes the next message concern the incident with this key. A key in the URL becomes its prefix."""
    attribute = _key_attribute(service)
    setattr(service, attribute, "-".join(filter(None, (getattr(service, attribute), key))))
    if not url_names_action:
        service.action = "map"  # the default of some is to open an incident even for a recovery


def _action_for(service: Any, severity: str) -> str:
    has_mapping = service.action == "map" and hasattr(service, "mapping")
    return str(service.mapping[severity] if has_mapping else service.action).lower()


def can_open(service: Any) -> bool:
    """Whether a failure would be shown. The URL may ask for an action that needs an incident to be there already."""
    return _action_for(service, "failure") not in _FOR_OPEN_INCIDENTS


def closes_by_alias(service: Any, severity: str) -> bool:
    """Whether the message closes an alert of Opsgenie or Jira, which Apprise does only if it remembers opening it."""
    return type(service) in _CLOSED_BY_ALIAS and _action_for(service, severity) == "close"


def close_by_alias(service: Any, note: str) -> bool:
    url = f"{_CLOSED_BY_ALIAS[type(service)][service.region_name]}/{service.quote(service.alias, safe='')}/close"
    was_accepted, _ = service._fetch(requests.post, url, {"note": note}, {"identifierType": "alias"})
    return bool(was_accepted)
