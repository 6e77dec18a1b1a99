"""The answers to requests that had a once-only key."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, select

from wloadctl.store.rows import Rows
from wloadctl.store.schema import receipts


@dataclass(frozen=True)
class Receipt:
    key: str
    fingerprint: str
    at: float
    result: dict[str, Any] | None  # the answer under the key `answer`, or None if it held a secret


RECEIPTS = Rows(Receipt, receipts)


def find_receipt(connection: Connection, key: str) -> Receipt | None:
    return next(RECEIPTS.read(connection, select(receipts).where(receipts.c.key == key)), None)
