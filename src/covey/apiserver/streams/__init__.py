"""A pod's streaming subresources: log, exec, attach and portforward."""
