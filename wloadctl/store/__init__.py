"""Tables, transactions and history, on SQLite or PostgreSQL."""
