"""The analysts' commands. Each only parses, calls and presents."""
