"""Leagues: many entries, played once each, and a sealed leaderboard for each panel."""
