"""Pod Security admission: the standards, and the plugin that applies them by a namespace's labels."""
