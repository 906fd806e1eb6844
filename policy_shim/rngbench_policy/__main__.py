"""`python -m rngbench_policy MODULE:FUNCTION`, the entry point of rngbench/policy-base."""

import os
import pkgutil
import sys
from pathlib import Path

from rngbench_policy import Generate
from rngbench_policy.protocol import SOCKET_PATH, SOCKET_VARIABLE
from rngbench_policy.server import start_server


def load(target: str) -> Generate:
    sys.path.insert(0, str(Path.cwd()))
    generate: Generate = pkgutil.resolve_name(target)
    if not callable(generate):
        sys.exit(f"{target} is not a function. Name one as MODULE:FUNCTION, such as my_policy:generate.")
    return generate


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit('Name the policy as MODULE:FUNCTION. In a Dockerfile: CMD ["my_policy:generate"]')
    # Loading comes before binding, so that a model's load time is start-up and not a reply.
    generate = load(sys.argv[1])
    start_server(generate, os.environ.get(SOCKET_VARIABLE, SOCKET_PATH)).wait_for_termination()


if __name__ == "__main__":
    main()
