"""Chooses where a job runs."""

from contextlib import AbstractContextManager

from rngbench_runner.episode.job import Job
from rngbench_runner.sandbox.docker_stage import docker_stage
from rngbench_runner.sandbox.local_stage import local_stage
from rngbench_runner.sandbox.process import Stage


def open_stage(job: Job) -> AbstractContextManager[Stage]:
    """Everything that it starts is gone when the block ends."""
    return docker_stage(job) if job.surroundings.sandbox == "docker" else local_stage(job)
