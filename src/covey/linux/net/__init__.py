"""Linux networking: namespaces, veth pairs, routes, nftables and conntrack."""
