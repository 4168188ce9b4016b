"""The API server's HTTPS front end: the listener, routing, and the handlers of each verb."""
