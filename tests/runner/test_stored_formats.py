"""What earlier releases stored still opens. Add a sample for each new format version; never edit one."""

import shutil
from pathlib import Path

import pytest

from tests.support.cli import ROOT, evaluate, rngbench, verified

SAMPLES = ROOT / "tests/data/formats"


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("pairs", [], "panel matching-pairs, engine builtin, seeds frozen, sandbox docker"),
        ("maze-holdout", ["--secret-file", SAMPLES / "run-1/revealed.txt"], "The seeds come from the secret"),
        ("model", [], "Departs from the panel's decoding: max_tokens 64"),
        ("failed", [], "Code: image_not_found"),
    ],
)
def test_a_stored_run_verifies_and_opens(name, flags, expected):
    folder, key = SAMPLES / "run-1" / name, ["--key", SAMPLES / "operator.pem"]
    assert expected in rngbench("verify", folder, *key, *flags).stdout
    rngbench("view", folder, *key, "--no-open", "--out", "page.html")
    assert "Seal verified" in Path("page.html").read_text(encoding="utf-8")


def test_a_stored_qualification_verifies():
    outcome = rngbench("verify", SAMPLES / "qualification-1", "--key", SAMPLES / "operator.pem")
    assert "Verdict: qualified." in outcome.stdout


def test_a_stored_journal_resumes():
    shutil.copytree(SAMPLES / "journal-1", "run.partial")
    rngbench("eval", "--resume", "run")
    assert verified("run").facts.resumed
    assert verified("run").results == evaluate("--no-sandbox", out="unbroken")
