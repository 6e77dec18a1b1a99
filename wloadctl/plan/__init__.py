"""XML to an immutable, checked tree with inheritance resolved."""
