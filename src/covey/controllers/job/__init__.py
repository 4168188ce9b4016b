"""The Job controller, which runs pods until enough of them succeed."""
