"""Where the game and the policy run. Only this package talks to Docker."""
