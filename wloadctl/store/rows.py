"""The engine's records to rows, and back."""

import sqlite3
from collections.abc import Collection, Iterator
from enum import StrEnum
from importlib import import_module
from inspect import signature
from itertools import takewhile
from operator import attrgetter, itemgetter
from typing import Any, Generic, TypeVar, get_args, get_type_hints

from sqlalchemy import Connection, Insert, Select, Table
from sqlalchemy.engine import Dialect

from wloadctl.engine import Arrival, Attempt, BackfillRecord, DeadlineRecord, Fire, LoadedPlan, NodeRecord, RunRecord
from wloadctl.store import schema

_Record = TypeVar("_Record")


def upsert(table: Table, dialect: Dialect) -> Insert:
    insert = import_module(f"sqlalchemy.dialects.{dialect.name}").insert(table)  # the unused one would cost 2 MiB
    changed = {column.key: insert.excluded[column.key] for column in table.c if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)  # type: ignore[no-any-return]


class Rows(Generic[_Record]):
    def __init__(self, record: type[_Record], table: Table) -> None:
        self._record, self.table = record, table
        self._names = [column.key for column in table.c]
        self._values = attrgetter(*self._names)
        hints = get_type_hints(record)  # a column that has none is a property, which is only written
        self._enums = {
            index: {each.value: each for each in kind}
            for index, name in enumerate(self._names)
            if name in hints
            for kind in (hints[name], *get_args(hints[name]))
            if isinstance(kind, type) and issubclass(kind, StrEnum)
        }
        # A call by position takes a third of the time of one by name, so the stored fields must come first.
        self._in_order = itemgetter(
            *map(self._names.index, takewhile(self._names.__contains__, signature(record).parameters))
        )
        self._prebuilt: dict[str, tuple[str, list[tuple[int, Any]]]] = {}

    def read(
        self, connection: Connection, query: Select[*tuple[Any, ...]], arguments: dict[str, Any] | None = None
    ) -> Iterator[_Record]:
        for row in connection.execute(query, arguments):
            values = list(row)
            for index, members in self._enums.items():
                values[index] = members[values[index]] if values[index] else values[index]
            yield self._record(*self._in_order(values))

    def write(self, connection: Connection, records: Collection[_Record]) -> None:
        """This is on every job's path, so the statement is compiled once and goes straight to the driver."""
        if not records:
            return
        dialect = connection.dialect
        if dialect.name not in self._prebuilt:
            kinds = (column.type.dialect_impl(dialect) for column in self.table.c)
            encoders = [
                (index, encode)
                for index, (column, kind) in enumerate(zip(self.table.c, kinds, strict=True))
                if column.type is schema.Document and (encode := kind.bind_processor(dialect))
            ]
            self._prebuilt[dialect.name] = str(upsert(self.table, dialect).compile(dialect=dialect)), encoders
        statement, encoders = self._prebuilt[dialect.name]
        rows: list[Any] = []
        for record in records:
            row = list(self._values(record))
            for index, encode in encoders:
                if row[index] is not None:
                    row[index] = encode(row[index])
            rows.append(tuple(row) if dialect.positional else dict(zip(self._names, row, strict=True)))
        if isinstance(driver := connection.connection.driver_connection, sqlite3.Connection):
            driver.executemany(statement, rows)
        else:  # SQLAlchemy must see a connection to a server break
            connection.exec_driver_sql(statement, rows)


PLANS = Rows(LoadedPlan, schema.plans)
RUNS = Rows(RunRecord, schema.runs)
BACKFILLS = Rows(BackfillRecord, schema.backfills)
DEADLINES = Rows(DeadlineRecord, schema.deadlines)
NODES = Rows(NodeRecord, schema.nodes)
ATTEMPTS = Rows(Attempt, schema.attempts)
FIRES = Rows(Fire, schema.fires)
ARRIVALS = Rows(Arrival, schema.arrivals)
