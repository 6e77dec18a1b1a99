"""aggregate.py DATE: builds that date's sales for each shop, in its own currency and in euros."""

import os
import sqlite3
import sys
from pathlib import Path

SALES = """
    INSERT INTO daily_sales
    SELECT date, shop, count(*), sum(quantity * price_cents),
           sum(quantity * price_cents) * euro_cents_per_hundred / 10000
    FROM orders JOIN shops USING (date, shop) JOIN rates USING (date, currency)
    WHERE date = ?
    GROUP BY shop
"""

(date,) = sys.argv[1:]
with sqlite3.connect(Path(os.environ["OUT"]).expanduser() / "warehouse.db") as warehouse:
    warehouse.execute("DELETE FROM daily_sales WHERE date = ?", [date])
    print(f"aggregated the sales of {warehouse.execute(SALES, [date]).rowcount} shops")
