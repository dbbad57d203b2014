"""`tfr-ops show`."""

from typing import TYPE_CHECKING, Any

import click

from tfr_ops.cli.common import (
    dataset_argument,
    json_option,
    open_catalog,
    partition_option,
    print_findings,
    print_json,
    print_table,
    size_text,
    version_option,
)
from tfr_ops.cli.subject import Subject, choose_subject
from tfr_ops.wording import listed, plural, printable

if TYPE_CHECKING:
    from tfr_ops.catalog import Catalog, Version

_PARTITIONS_SHOWN = 15
_NAMES_SHOWN = 5


@click.command()
@dataset_argument
@version_option
@partition_option
@click.option("--quarantine", is_flag=True, help="Only list the bad records, all of them. With --json, one a line.")
@json_option
def show(dataset: str, version: str | None, partition: str | None, quarantine: bool, as_json: bool) -> None:
    """Show a dataset's features, its partitions, what is blocked, the findings, and the quarantine by reason."""
    catalog = open_catalog(dataset)
    subject = choose_subject(catalog, version, partition)
    if quarantine:
        _print_quarantine(catalog, subject.verdict, as_json)
    elif as_json:
        print_json(_summary(catalog, subject))
    else:
        _print(_summary(catalog, subject))


def _print_quarantine(catalog: "Catalog", verdict: str | None, as_json: bool) -> None:
    if not verdict:
        return
    for file in catalog.manifest(catalog.verdict(verdict).build).quarantine:
        for reject in file.read(catalog.store):
            click.echo(reject.model_dump_json() if as_json else printable(reject.describe()))


def _summary(catalog: "Catalog", subject: Subject) -> dict[str, Any]:
    summary = _version_summary(catalog, subject.version)
    summary["blocked"] = [name or None for name in subject.blocked]
    newest = list(subject.blocked.items())[-_PARTITIONS_SHOWN:]
    summary["blocked_by"] = {name: _errors(catalog, key) for name, key in newest if name}
    summary["rejected"] = list(subject.rejected.values())
    if subject.verdict is not None:
        summary["run"] = _run_summary(catalog, subject.verdict) | _outcome(catalog, subject, subject.verdict)
    return summary


def _outcome(catalog: "Catalog", subject: Subject, key: str) -> dict[str, Any]:
    """What the version that is shown holds counts as published, whatever has happened since."""
    from tfr_ops.catalog.standing import Standings

    entry = subject.version.partitions.get(subject.partition or "") if subject.version else None
    is_held = entry is not None and entry.verdict == key
    fate = "published" if is_held else Standings(catalog).of_verdict(catalog.verdict(key)).fate
    return {"outcome": fate, "blocked": fate == "blocked", "rejected": fate == "rejected"}


def _version_summary(catalog: "Catalog", version: "Version | None") -> dict[str, Any]:
    if version is None:
        return {"dataset": catalog.uri, "version": None}
    return {
        "dataset": catalog.uri,
        "version": version.version,
        "created": version.created,
        "action": version.action,
        "splits": version.splits,
        "features": {name: feature.settings() for name, feature in version.contract.features.items()},
        "partitions": dict(sorted(version.partitions.items())),
        "open_windows": version.open_windows,
        "held_out": version.held_out,
        "made_by": version.made_by,
    }


def _errors(catalog: "Catalog", key: str) -> list[str]:
    """The checks that blocked this verdict, each with its feature."""
    errors = (finding for finding in catalog.verdict(key).findings if finding.severity == "error")
    return [f"{error.check} ({error.feature})" if error.feature else error.check for error in errors]


def _run_summary(catalog: "Catalog", key: str) -> dict[str, Any]:
    verdict = catalog.verdict(key)
    manifest = catalog.manifest(verdict.build)
    examples = catalog.quarantine_examples(manifest)
    return {
        "partition": verdict.partition or None,
        "records": manifest.counts,
        "shards": [
            {"uri": catalog.store.uri(shard.path), "split": shard.split, "records": shard.records}
            for shard in manifest.shards
        ],
        "findings": verdict.findings,
        "notes": verdict.notes,
        "checks_off": verdict.checks_off,
        "quarantine": [
            {"reason": reason, "records": count, "examples": examples[reason]}
            for reason, count in manifest.reasons.most_common()
        ],
        "quarantine_files": [catalog.store.uri(file.path) for file in manifest.quarantine],
        "report": catalog.report_uri(key),
    }


def _print(summary: dict[str, Any]) -> None:
    if summary["version"] is None:
        click.echo(f"{summary['dataset']} has no published version.")
    else:
        _print_version(summary)
    if any(summary["blocked"]):
        _print_blocked(summary)
    for rejection in summary["rejected"][-_PARTITIONS_SHOWN:]:
        subject = rejection.partition or "the last run"
        click.echo("\n" + printable(f"Rejected: {subject}, by {rejection.who}: {rejection.why}"))
    if "run" in summary:
        _print_run(summary["run"])


def _print_blocked(summary: dict[str, Any]) -> None:
    blocked = summary["blocked"]
    click.echo(f"\n{click.style('Blocked:', fg='red', bold=True)} {', '.join(blocked)}")
    if len(blocked) > 1:
        for name, errors in summary["blocked_by"].items():
            click.echo(printable(f"  {name}  {_first_few(errors)}"))
        click.echo("With --partition, any of them is shown in full.")
    if served := [name for name in blocked if name in summary.get("partitions", ())]:
        click.echo(f"The version still holds the earlier data of {', '.join(served)}.")


def _print_run(run: dict[str, Any]) -> None:
    title = f"Partition {run['partition']}" if run["partition"] else "The last run"
    click.secho(f"\n{title}: {run['outcome']}", bold=True)
    checks_off = [f"The spec turns {check} off." for check in run["checks_off"]]
    print_findings(run["findings"], run["notes"] + checks_off)
    click.echo(f"  report   {run['report']}")
    for group in run["quarantine"]:
        click.echo(f"\nQuarantine: {plural(group['records'], 'record')}, {printable(group['reason'])}")
        for reject in group["examples"]:
            click.echo(f"  {printable(reject.describe())}")
    if any(group["records"] > len(group["examples"]) for group in run["quarantine"]):
        click.echo("\nWith --quarantine, all of them are listed.")


def _print_version(summary: dict[str, Any]) -> None:
    partitions = summary["partitions"]
    splits = ", ".join(f"{count:,} {split}" for split, count in summary["splits"].items())
    size = size_text(sum(entry.size for name, entry in partitions.items() if name not in summary["open_windows"]))
    click.secho(f"{summary['dataset']}, version {summary['version']}", bold=True)
    click.echo(f"{plural(sum(summary['splits'].values()), 'record')} ({splits}), {size}\n")
    print_table(
        ["feature", "type", ""],
        [(name, feature["type"], _details(feature)) for name, feature in summary["features"].items()],
    )
    click.echo()
    shown = list(partitions.items())[-_PARTITIONS_SHOWN:]
    added = ["added"] if any(entry.counts.added for _, entry in shown) else []
    merged = ["merged"] if any(entry.counts.merged for _, entry in shown) else []
    counts = ["read", *added, "quarantined", "filtered", *merged, "published"]
    rows = [
        (
            name or "(all)",
            *(getattr(entry.counts, count) for count in counts),
            f"accepted by {entry.accepted.who}" if entry.accepted else "",
        )
        for name, entry in shown
    ]
    print_table(["partition", *counts, ""], rows)
    if len(partitions) > len(rows):
        click.echo(f"... and {len(partitions) - len(rows):,} earlier ones, which --json lists")
    for split in dict.fromkeys(summary["held_out"].values()):
        names = [name for name, held_as in summary["held_out"].items() if held_as == split]
        click.echo(f"This version holds out {listed(names)} as {split}.")
    if waiting := summary["open_windows"]:
        click.echo(f"Training does not see {listed(waiting)} yet, since the window of a join is still open.")


def _details(feature: dict[str, Any]) -> str:
    parts = ["optional"] if feature.get("optional") else []
    for key in ("dtype", "shape", "default"):
        if key in feature:
            parts.append(f"{key} {feature[key]}".replace("None", "null"))
    if names := feature.get("names"):
        parts.append(f"{len(names):,} classes: {_first_few(names)}")
    return ", ".join(parts)


def _first_few(names: list[str]) -> str:
    text = ", ".join(names[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        text += ", ..."
    return text
