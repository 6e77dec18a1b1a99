"""check.py DATE: fails unless every extracted order, and every cent of it, has reached the aggregates."""

import csv
import os
import sqlite3
import sys
from pathlib import Path

(date,) = sys.argv[1:]
out = Path(os.environ["OUT"]).expanduser()
with (out / date / "orders.csv").open(newline="") as file:
    amounts = [int(order["quantity"]) * int(order["price_cents"]) for order in csv.DictReader(file)]

warehouse = sqlite3.connect(out / "warehouse.db")
totals = warehouse.execute("SELECT sum(orders), sum(local_cents) FROM daily_sales WHERE date = ?", [date]).fetchone()
if totals != (len(amounts), sum(amounts)):
    sys.exit(f"orders and cents are {totals} in the warehouse, and {len(amounts), sum(amounts)} in the extract")
print(f"all {len(amounts)} orders are accounted for")
