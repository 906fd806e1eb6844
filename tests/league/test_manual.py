import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.league.support import rows_of
from tests.support.cli import ROOT


@pytest.mark.slow
def test_the_operators_page_leads_from_a_folder_of_archives_to_a_verified_leaderboard(docker, other_image):
    Path("submissions").mkdir()
    Path("submissions/Zoë's entry.tar").write_bytes(b"".join(docker.get_image(other_image)))
    steps = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/leagues.md").read_text(), re.DOTALL)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    shell = subprocess.run(["sh", "-ec", "".join(steps)], env=env, capture_output=True, text=True)
    assert shell.returncode == 0, shell.stderr
    assert "The entries and the secret are those of the published commitment." in shell.stdout
    row = rows_of("league", "matching-pairs")["Zoë's entry"]
    assert (row["rank"], row["image_id"]) == (1, other_image)
    assert Path("league/matching-pairs", row["replay"]).is_file()
