"""The rules of the CustomResourceDefinition kind."""
