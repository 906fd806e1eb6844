"""The trusted host side: CLI, images, sandbox, episode, seal, qualification and league."""

__version__ = "0.1.0"
