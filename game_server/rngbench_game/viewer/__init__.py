"""A replay as one self-contained HTML page."""

from rngbench_game.viewer.page import PAGE_START, render_page

__all__ = ["PAGE_START", "render_page"]
