CREATE TABLE IF NOT EXISTS shops (date TEXT, shop TEXT, currency TEXT, PRIMARY KEY (date, shop));
CREATE TABLE IF NOT EXISTS orders (
    date TEXT, number INTEGER, shop TEXT, quantity INTEGER, price_cents INTEGER, PRIMARY KEY (date, number)
);
CREATE TABLE IF NOT EXISTS rates (
    date TEXT, currency TEXT, euro_cents_per_hundred INTEGER, PRIMARY KEY (date, currency)
);
CREATE TABLE IF NOT EXISTS daily_sales (
    date TEXT, shop TEXT, orders INTEGER, local_cents INTEGER, euro_cents INTEGER, PRIMARY KEY (date, shop)
);
