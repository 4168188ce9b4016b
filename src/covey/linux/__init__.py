"""Linux namespaces, system calls, sandboxes and networking."""
