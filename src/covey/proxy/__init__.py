"""Routes connections to Services with nftables, as kube-proxy does, and relays node ports and egress."""
