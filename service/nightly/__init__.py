"""The nightly update: find who is `due`, make their `plans`, do the `learning` and `pooling`, and `publish` it."""
