"""The nightly update: find who is `due`, work out their `lessons` from the log, and `publish` new posteriors."""
