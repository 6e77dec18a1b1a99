"""load.py TABLE DATE: replaces that date's rows in the warehouse with the extract, in one transaction."""

import csv
import os
import sqlite3
import sys
from pathlib import Path

table, date = sys.argv[1:]
out = Path(os.environ["OUT"]).expanduser()
with (out / date / f"{table}.csv").open(newline="") as file:
    header, *rows = csv.reader(file)

with sqlite3.connect(out / "warehouse.db") as warehouse:
    warehouse.executescript(Path(__file__).with_name("schema.sql").read_text())
    warehouse.execute(f"DELETE FROM {table} WHERE date = ?", [date])
    warehouse.executemany(f"INSERT INTO {table} VALUES (?{', ?' * len(header)})", [[date, *row] for row in rows])
print(f"loaded {len(rows)} rows into {table}")
