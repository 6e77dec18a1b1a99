"""The jobs of discover.xml: `tables.py deliver`, `list`, `load TABLE` and `count TABLE`."""

import csv
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

OUT = Path(os.environ["OUT"]).expanduser()
INBOX = OUT / "inbox"


def give(name, value):
    with open(os.environ["WLOADCTL_OUTPUT"], "a") as outputs:
        print(f"{name}={value}", file=outputs)


def warehouse():
    connection = sqlite3.connect(OUT / "warehouse.db", timeout=60)
    connection.execute("CREATE TABLE IF NOT EXISTS facts (source TEXT, id INTEGER, amount INTEGER)")
    return closing(connection)


def deliver():
    INBOX.mkdir(parents=True, exist_ok=True)
    sizes = {"orders": 120, "refunds": 7, "gift cards": 30}
    for table, size in sizes.items():
        (INBOX / f"{table}.csv").write_text("".join(f"{number},{number * 25}\n" for number in range(size)))
    give("rows", sum(sizes.values()))


def list_tables():
    for path in sorted(INBOX.glob("*.csv")):
        give("table", path.stem)


def load(table):
    with (INBOX / f"{table}.csv").open(newline="") as file, warehouse() as database, database:
        database.execute("DELETE FROM facts WHERE source = ?", [table])
        database.executemany("INSERT INTO facts VALUES (?, ?, ?)", ([table, *row] for row in csv.reader(file)))


def count(table):
    with warehouse() as database:
        give("rows", database.execute("SELECT count(*) FROM facts WHERE source = ?", [table]).fetchone()[0])


{"deliver": deliver, "list": list_tables, "load": load, "count": count}[sys.argv[1]](*sys.argv[2:])
