"""What each piece of work came to: which run counts for it, what was built on it, and what is wrong with that."""
