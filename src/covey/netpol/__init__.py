"""NetworkPolicy: what the policies allow, and the agent that keeps that in nftables."""
