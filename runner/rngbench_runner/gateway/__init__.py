"""Model access. The key stays in the runner; a policy reaches the model only through this package."""
