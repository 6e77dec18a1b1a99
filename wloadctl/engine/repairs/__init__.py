"""What an operator may do to a run, and what that does."""
