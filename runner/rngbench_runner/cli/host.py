"""Commands about this host's Docker engine."""

from rngbench_runner.cli.report import say
from rngbench_runner.sandbox.images.build import ensure_images
from rngbench_runner.sandbox.lease import remove_dead_runs


def build() -> None:
    """Build rngbench/game and rngbench/policy-base on BASE_IMAGE, if they are missing or stale."""
    for name, image_id in ensure_images(retry_pull=True)._asdict().items():
        say(f"rngbench/{name.replace('_', '-'):<12} {image_id}")


def clean() -> None:
    """Remove the containers and volumes of your dead runs. Live runs are left alone."""
    say(f"Dead runs removed: {remove_dead_runs()}")
