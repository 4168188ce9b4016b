"""The controller for Services of type LoadBalancer, in place of a cloud provider's."""
