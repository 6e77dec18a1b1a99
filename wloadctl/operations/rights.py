"""What a token may do at present. A person's rights follow from their groups, and bound those of all that they made."""

from wloadctl.config.model import Config
from wloadctl.contract.roles import Grant, plans_for
from wloadctl.store.tokens import Token


def grants_of_groups(config: Config, groups: list[str] | None) -> list[Grant]:
    listed = config.web.oidc.groups if config.web and config.web.oidc else {}
    return list(dict.fromkeys(Grant(each.role, each.plans) for name, each in listed.items() if name in (groups or ())))


def grants_of(config: Config, token: Token) -> list[Grant]:
    """There are none while the token would have more than the person that it goes back to."""
    own = Grant(token.role, token.plans)
    if not token.person:
        return [own]
    of_person = grants_of_groups(config, token.groups)
    if token.is_sign_in:
        return of_person
    allowed = plans_for(of_person, token.role)
    return [own] if allowed is None or (token.plans and set(token.plans) <= set(allowed)) else []
