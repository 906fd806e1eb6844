"""Version 1 of the wire schema, generated from proto/ by `make generated`."""
