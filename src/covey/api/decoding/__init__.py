"""Decodes built-in kinds by their schemas, as Kubernetes' Go types do."""
