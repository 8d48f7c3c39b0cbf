"""Did the trial run as designed? The picture that opens its paper."""
