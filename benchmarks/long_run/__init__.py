"""The long run: worlds that remember, and the samplers that are compared in them."""
