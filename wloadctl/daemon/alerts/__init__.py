"""Delivers what the engine has to tell, from the outbox to the channels."""
