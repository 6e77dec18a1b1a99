"""report.py DATE: prints the day's sales, and writes them to OUT/DATE/report.txt."""

import os
import sqlite3
import sys
from pathlib import Path

(date,) = sys.argv[1:]
out = Path(os.environ["OUT"]).expanduser()
warehouse = sqlite3.connect(out / "warehouse.db")
sales = warehouse.execute(
    "SELECT shop, orders, euro_cents FROM daily_sales WHERE date = ? ORDER BY euro_cents DESC", [date]
).fetchall()
sales.append(("Total", sum(row[1] for row in sales), sum(row[2] for row in sales)))

lines = [f"Sales on {date}", f"{'Shop':<10}{'Orders':>8}{'EUR':>14}"]
lines += [f"{shop:<10}{orders:>8,}{cents / 100:>14,.2f}" for shop, orders, cents in sales]
report = "\n".join(lines) + "\n"
(out / date / "report.txt").write_text(report)
print(report, end="")
