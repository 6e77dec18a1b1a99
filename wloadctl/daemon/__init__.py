"""The event loop that joins the engine, the store and the agents."""
