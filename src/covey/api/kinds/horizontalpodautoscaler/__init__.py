"""The rules of the HorizontalPodAutoscaler kind."""
