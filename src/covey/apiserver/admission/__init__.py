"""Admission control: the built-in plugins, webhooks, policies and Pod Security."""
