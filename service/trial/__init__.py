"""The rules of a running trial, with no HTTP: who is in it, what is decided for them, and what is logged."""
