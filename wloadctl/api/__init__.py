"""The operations of the daemon over HTTP, and the rules for who may use them."""
