"""What a study file will do, in the plain sentences of a protocol."""
