"""What commands print. Everything goes out as plain text, since some of it was written by a policy."""

from collections.abc import Iterable, Sequence
from typing import Any

from rngbench_game.games import load_game
from rngbench_game.referee import suspicions
from rngbench_game.text import printable, show


def say(line: str = "") -> None:
    print(printable(line))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """The first `text_columns` are aligned left, and the rest right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, column in enumerate(columns):
        justify: Any = "left" if position < text_columns else "right"
        table.add_column(Text(column.replace("_", "\n")), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(show(cell))) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=240)).print(table)


def print_results(results: dict[str, Any]) -> None:
    if results["status"] == "completed":
        widest = sorted((task["metrics"] for task in results["tasks"]), key=len, reverse=True)
        names = list(widest[0])
        rows = ([task["id"], *map(task["metrics"].get, names)] for task in results["tasks"])
        print_table(["task", *names], rows)
        say()
    print_summary(results)


def print_summary(results: dict[str, Any]) -> None:
    keys = ("name", "panel", "engine", "seeds", "sandbox", "kind", "model")
    say(show({key: results[key] for key in keys if key in results}))
    if results["status"] == "failed":
        failure = results["failure"]
        say(f"Failed, with no score. Blame: {failure['blame']}. Code: {failure['code']}.")
        say(failure["message"])
        return
    diagnostics = dict(results["diagnostics"])
    beside = {name: diagnostics.pop(name) for name in load_game(results["game"]).beside_score}
    say(show(diagnostics))
    say(f"Score ({results['metric']}): {results['score']:.4f}" + (f" with {show(beside)}" if beside else ""))
    for audit in suspicions(results):
        say(f"Warning: {audit} is suspected; results.json has the evidence. Play --holdout to compare.")
    if results.get("departures"):
        say(f"Departs from the panel's decoding: {show(results['departures'])}")
    if results.get("measured_usage"):
        say(f"Measured at the gateway: {show(results['measured_usage'])}")
    if results["engine"] == "builtin":
        say("These were our prompts. For the benchmark's own, give --source a checkout of upstream.")
