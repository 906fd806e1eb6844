"""A verified run in the formats that other tools read."""
