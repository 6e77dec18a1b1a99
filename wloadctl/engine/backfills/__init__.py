"""A backfill: many runs that are steered, and told of, as one thing."""
