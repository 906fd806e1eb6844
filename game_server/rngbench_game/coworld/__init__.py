"""The game as a Softmax Coworld. docs/coworld.md describes its routes, files and frames."""
