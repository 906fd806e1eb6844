"""Signing folders, and checking them with neither Docker nor upstream."""
