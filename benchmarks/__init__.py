"""Measurements of speed, memory and size. `make bench` and `make soak` run them."""
