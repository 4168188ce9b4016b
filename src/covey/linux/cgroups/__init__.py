"""Control groups: where covey may make them, what their files hold, and their removal."""
