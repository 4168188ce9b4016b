"""Services, as nftables rules. Internal: nothing here is a stable interface."""
