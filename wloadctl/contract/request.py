"""The base classes of requests.

A request is a frozen class. Its annotations are its fields, its docstring is its help, its type argument is its
result, and its class arguments give its wire name, the role that it takes, and whether a token that is limited to
some plans may make it:

    class Unload(Command[UnloadedJson], name="unload", role=Role.ADMIN, by_plan=True):
        plan: str
"""

from typing import (
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    NoReturn,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
)

from wloadctl.contract.fields import Key
from wloadctl.contract.roles import Role
from wloadctl.contract.routes import Route

PROTOCOL = 5  # raise it in each release: a command works only with a daemon that has the same
REQUIRED: Any = object()  # in place of a field's default

Result = TypeVar("Result")
_Result = TypeVar("_Result", covariant=True)


class Field(NamedTuple):
    kind: Any
    default: Any


class Operation(NamedTuple):
    """What a request class has declared."""

    name: str
    role: Role
    help: str
    result: Any
    by_plan: bool  # it keeps to the plans that its caller may see, so a token that is limited to some may ask for it


def _is_class_variable(kind: object) -> bool:
    origin: object = get_origin(kind)
    return origin is ClassVar


@dataclass_transform(kw_only_default=True, frozen_default=True)
class Request(Generic[_Result]):
    """Something that only the process which runs the engine can answer."""

    operation: ClassVar[Operation]
    fields: ClassVar[dict[str, Field]] = {}
    routes: ClassVar[tuple[Route, ...]] = ()
    needs: ClassVar[Literal["nothing", "home", "daemon"]] = "home"  # that must be there before it is asked
    is_internal: ClassVar[bool] = False  # only our own commands and pages ask it, so `Client` has no method for it

    def __init_subclass__(cls, name: str = "", role: Role = Role.ADMIN, by_plan: bool = False) -> None:
        super().__init_subclass__()
        cls.fields = dict(cls.fields)
        for key, kind in cls.__annotations__.items():
            if not _is_class_variable(kind):
                cls.fields[key] = Field(kind, getattr(cls, key, REQUIRED))
        if name:
            [result] = get_args(vars(cls)["__orig_bases__"][0])
            cls.operation = Operation(name, role, cls.__doc__ or "", result, by_plan)

    def __init__(self, **values: object) -> None:
        required = {name for name, field in self.fields.items() if field.default is REQUIRED}
        if not required <= values.keys() <= self.fields.keys():
            raise TypeError(f"{type(self).__name__} takes {list(self.fields)}, and was given {list(values)}")
        vars(self).update(values)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("a request cannot be changed")

    def arguments(self) -> dict[str, Any]:
        """Returns the fields that differ from their defaults, which are all that a transport sends."""
        return {name: value for name, value in vars(self).items() if value != self.fields[name].default}

    def role_needed(self) -> Role:
        """Returns the role that this request takes, which its arguments may raise above its operation's."""
        return self.operation.role


class Query(Request[_Result]):
    """A question that is answered from the store or from files, and so alike with or without a daemon."""

    shows_expected_ends: ClassVar[bool] = False  # so a daemon brings them up to date first


class Command(Request[_Result]):
    """A request that changes something. The change is stored, and in the audit trail, before the answer goes back."""

    request_key: Key | None = None

    def receipt_key(self) -> str | None:
        """Returns the key under which the dispatcher is to keep the answer, if any. A dry run has none."""
        return None if self.arguments().get("dry_run") else self.request_key


class Stream(Request[_Result]):
    """A request that is answered with any number of results, as things happen."""


def role_for_target(request: Request[Any], target: str) -> Role:
    """Returns the role for a request that names a plan or a file. Only an admin may name a file."""
    return Role.ADMIN if target.startswith("/") else request.operation.role
