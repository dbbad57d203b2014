"""`tfr-ops backtest`."""

from typing import TYPE_CHECKING

import click

from tfr_ops.cli.common import json_option, print_findings, print_json, print_table, workers_option
from tfr_ops.cli.progress import progress_bar
from tfr_ops.engine.tuning import tune_process
from tfr_ops.wording import listed, percent, plural, printable

if TYPE_CHECKING:
    from tfr_ops.gate.advice import Advice
    from tfr_ops.operations.backtest import Backtest


@click.command()
@click.argument("spec")
@click.option("--last", type=click.IntRange(min=1), help="Only this many of the newest partitions.")
@click.option(
    "--trials", type=click.IntRange(min=0), default=5, show_default=True, help="Partitions to plant faults in."
)
@workers_option
@json_option
def backtest(spec: str, last: int | None, trials: int, workers: int | None, as_json: bool) -> None:
    """Show what the gate would say of each partition, and which faults it would catch.

    The source is replayed in order into a temporary folder, and nobody accepts anything. The dataset is not touched.
    """
    tune_process()
    from tfr_ops.operations import backtest as replay
    from tfr_ops.spec import load_spec

    with replay.scratch_runner(load_spec(spec), workers) as runner, progress_bar(runner):
        result = replay.backtest(runner, last=last, trials=trials)
    if as_json:
        print_json(result)
        return
    _print_partitions(result)
    _print_faults(result)
    if result.advice:
        click.secho("\nRepeated alarms", bold=True)
    for advice in result.advice:
        _print_advice(advice)


def _print_partitions(result: "Backtest") -> None:
    alarmed = [replay for replay in result.partitions if replay.findings]
    for replay in alarmed:
        outcome, colour = ("blocked", "red") if replay.status == "blocked" else ("warned of", "yellow")
        click.echo(f"{printable(replay.partition or 'The data')}: {click.style(outcome, fg=colour, bold=True)}")
        print_findings(replay.findings)
    total = len(result.partitions)
    blocked = sum(replay.status == "blocked" for replay in alarmed)
    warned = len(alarmed) - blocked
    if alarmed:
        click.echo()
    click.echo(
        f"Of {plural(total, 'partition')}, {blocked:,} ({percent(blocked / total)}) "
        f"would have been blocked, and {warned:,} ({percent(warned / total)}) published with a warning.\n"
    )


def _print_faults(result: "Backtest") -> None:
    planted = result.planted
    if not planted.tried:
        click.echo(
            "No fault was planted. That needs a partition of up to 256 MiB that passes, "
            "and no join, `history` or `deduplicate` across partitions."
        )
        return
    rows = []
    for name, tally in result.faults.items():
        missed = dict.fromkeys(" and ".join(trial.features) for trial in result.missed if trial.fault == name)
        if tally.tried:
            rows.append((name, tally.tried, tally.noticed, tally.blocked, listed(filter(None, missed))))
    print_table(["planted fault", "tried", "noticed", "blocked", "missed in"], rows)
    click.echo(
        f"Of {plural(planted.tried, 'planted fault')}, {planted.noticed:,} "
        f"({percent(planted.noticed / planted.tried)}) would have been noticed, "
        f"and {planted.blocked:,} ({percent(planted.blocked / planted.tried)}) blocked."
    )


def _print_advice(advice: "Advice") -> None:
    from tfr_ops.findings import heading

    topic = heading(advice.check, advice.feature)
    lines = [f"{topic}: in {plural(len(advice.partitions), 'partition')} ({listed(advice.partitions)})."]
    if advice.lasting_from:
        lines.append(f"  It lasts from {advice.lasting_from}. If that is right, accept it with --new-normal.")
    lines.append(
        f"  To quiet it: {advice.setting}" if advice.setting else "  No setting quiets it: its message has the fix."
    )
    click.echo("\n".join(map(printable, lines)))
