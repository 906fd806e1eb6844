"""The game side: rules, the two engines, the referee and the replay format."""
