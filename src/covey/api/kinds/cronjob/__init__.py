"""The rules of the CronJob kind."""
