"""The cluster's DNS server, which does the job of CoreDNS."""
