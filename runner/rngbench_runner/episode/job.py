"""An episode, fully decided. A Job is plain data, so it can be sent to another machine."""

from typing import Literal

import msgspec

from rngbench_game.errors import Failure
from rngbench_game.panel import Limits
from rngbench_game.records import Record
from rngbench_game.referee import Setup
from rngbench_game.text import json_digest
from rngbench_runner.gateway.config import ModelAccess

Kind = Literal["image", "model"]
SandboxName = Literal["docker", "none"]


class Submission(Record, frozen=True):
    """The user's image, the user's own code in `folder`, or else a policy that we ship."""

    kind: Kind = "image"
    image_id: str | None = None
    # MODULE:FUNCTION, for all but the user's image.
    target: str | None = None
    folder: str | None = None
    # Why the image cannot be played. Such an episode is sealed as failed.
    refusal: Failure | None = None


class Surroundings(Record, frozen=True):
    """What the operator puts around the policy."""

    sandbox: SandboxName = "docker"
    runtime: str | None = None
    gpus: str | None = None
    # The path in the container, to the folder on the host.
    mounts: dict[str, str] = {}
    env: dict[str, str] = {}


class Job(Record, frozen=True):
    name: str | None
    panel_name: str
    setup: Setup
    source_files: dict[str, str]
    submission: Submission
    surroundings: Surroundings
    limits: Limits
    model: ModelAccess | None
    concurrency: int

    def identity(self) -> dict[str, str]:
        """A digest of each part that can change the result. Jobs equal in these may share a journal.

        Journals and leagues store it, so a field added later needs a default that is left out when encoded.
        """
        parts = {
            "panel, engine or boards": self.setup,
            "image": self.submission,
            "sandbox": self.surroundings,
            "limits": self.limits,
            "model": self.model and self.model.settings,
        }
        return {name: json_digest(msgspec.to_builtins(part)) for name, part in parts.items()}
