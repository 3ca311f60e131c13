"""The direct and the coupled samplers, and the choice between them."""
