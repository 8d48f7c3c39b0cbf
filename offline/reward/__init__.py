"""The linear reward model of a past trial."""
