"""The web monitor, and the listener that serves it together with the API."""
