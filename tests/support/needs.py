"""What a test needs of the machine."""

import os
import shutil

import pytest


def unavailable(reason):
    """Skips, and says why. In CI, which installs everything, it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI must run this test")
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")
