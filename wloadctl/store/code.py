"""The code of plans, by content.

A code has its row in `codes` only while all its objects are stored: the row is written after them, and deleted before.
"""

from collections.abc import Collection, Mapping
from itertools import islice

from sqlalchemy import Connection, bindparam, select, union

from wloadctl.code.objects import DamagedCode, Kind, digest_of, listing
from wloadctl.contract.states import RUN_ACTIVE
from wloadctl.store.schema import code_objects, codes, plans, runs, sources

VERSIONS_WITH_CODE = 10  # the last of each plan, whose code a prune spares
_MOST_ASKED = 500  # digests in one query
_CONTENT = select(code_objects.c.content).where(code_objects.c.digest == bindparam("digest"))


def read_object(connection: Connection, digest: str) -> bytes:
    content: bytes | None = connection.scalar(_CONTENT, {"digest": digest})
    if content is None or digest_of(content) != digest:
        raise DamagedCode("the stored code is damaged; restore a backup into a new home")
    return content


def kept_codes(connection: Connection, digests: Collection[str]) -> set[str]:
    return set(connection.scalars(select(codes.c.digest).where(codes.c.digest.in_(digests))))


def missing_objects(connection: Connection, digests: Collection[str]) -> list[str]:
    missing, unasked = [], iter(digests)
    while asked := list(islice(unasked, _MOST_ASKED)):
        stored = set(connection.scalars(select(code_objects.c.digest).where(code_objects.c.digest.in_(asked))))
        missing += [digest for digest in asked if digest not in stored]
    return missing


def add_objects(connection: Connection, objects: Mapping[str, bytes]) -> None:
    connection.execute(code_objects.insert(), [{"digest": key, "content": each} for key, each in objects.items()])


def add_code(connection: Connection, digest: str) -> None:
    connection.execute(codes.insert(), {"digest": digest})


def codes_in_use(connection: Connection) -> frozenset[str]:
    """Finds the code of the loaded plans and of the active runs, which is what hosts should keep."""
    if not connection.scalar(select(codes.c.digest).limit(1)):
        return frozenset()
    texts = union(
        select(plans.c.source).where(plans.c.loaded), select(runs.c.source).where(runs.c.state.in_(RUN_ACTIVE))
    )
    return frozenset(filter(None, connection.scalars(select(sources.c.code).where(sources.c.digest.in_(texts)))))


def unused(connection: Connection) -> tuple[list[str], list[str]]:
    """Finds the codes that no run and none of a plan's last versions needs, and the objects that no other code has."""
    if not (objects := set(connection.scalars(select(code_objects.c.digest)))):
        return [], []
    texts = set(connection.scalars(select(runs.c.source).distinct()))
    for versions in connection.scalars(select(plans.c.versions)):
        texts.update(each["source"] for each in versions[-VERSIONS_WITH_CODE:])
    with_code = connection.execute(select(sources.c.digest, sources.c.code).where(sources.c.code.is_not(None)))
    stored = set(connection.scalars(select(codes.c.digest)))
    needed = stored & {code for digest, code in with_code if digest in texts}
    return list(stored - needed), list(objects - _objects_of(connection, needed))


def _objects_of(connection: Connection, digests: set[str]) -> set[str]:
    """Reads each listing once, however many codes have it."""
    listings, pieces, todo = set(digests), set[str](), list(digests)
    while todo:
        for entry in listing(lambda digest: read_object(connection, digest), todo.pop()).values():
            if entry.kind in (Kind.FILE, Kind.PROGRAM):
                pieces.update(entry.parts)
            elif entry.kind is Kind.FOLDER and entry.parts[0] not in listings:
                listings.add(entry.parts[0])
                todo.append(entry.parts[0])
    return listings | pieces


def delete_codes(connection: Connection, digests: Collection[str]) -> None:
    connection.execute(codes.delete().where(codes.c.digest.in_(digests)))


def delete_objects(connection: Connection, digests: Collection[str]) -> None:
    connection.execute(code_objects.delete().where(code_objects.c.digest.in_(digests)))
