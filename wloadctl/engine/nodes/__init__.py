"""What every node goes through, whatever its kind."""
