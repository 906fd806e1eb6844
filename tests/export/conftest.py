from tests.viewer.runs import sealed  # noqa: F401
