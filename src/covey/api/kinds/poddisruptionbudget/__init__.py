"""The rules of the PodDisruptionBudget kind."""
