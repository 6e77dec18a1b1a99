"""extract.py SOURCE DATE: writes OUT/DATE/SOURCE.csv. The sources are made up, and the same for the same date."""

import csv
import os
import random
import sys
from pathlib import Path

SHOPS = {"Berlin": "EUR", "Lisbon": "EUR", "London": "GBP", "Shanghai": "CNY", "Zurich": "CHF"}
EURO_CENTS_PER_HUNDRED = {"EUR": 10_000, "GBP": 11_700, "CNY": 1_300, "CHF": 10_600}


def shops(chance):
    return [("shop", "currency"), *SHOPS.items()]


def orders(chance):
    yield "number", "shop", "quantity", "price_cents"
    for number in range(1, chance.randint(4000, 6000)):
        yield number, chance.choice(list(SHOPS)), chance.randint(1, 5), chance.randint(100, 9000)


def rates(chance):
    if os.environ.get("WLOADCTL_ATTEMPT") == "1":
        sys.exit("the rates service is busy; try again shortly")
    yield "currency", "euro_cents_per_hundred"
    for currency, usual in EURO_CENTS_PER_HUNDRED.items():
        yield currency, usual if currency == "EUR" else usual + chance.randint(-50, 50)


def weather(chance):
    sys.exit("the weather feed does not answer")


source, date = sys.argv[1:]
rows = list({"shops": shops, "orders": orders, "rates": rates, "weather": weather}[source](random.Random(date)))
target = Path(os.environ["OUT"]).expanduser() / date / f"{source}.csv"
target.parent.mkdir(parents=True, exist_ok=True)
with target.open("w", newline="") as file:
    csv.writer(file).writerows(rows)
print(f"wrote {len(rows) - 1} rows to {target}")
