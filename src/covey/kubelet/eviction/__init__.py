"""Evicts pods that use more local storage than their limits allow."""
