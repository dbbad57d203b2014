"""The alerts of a backfill are held on the store, and sent as one. Whatever a killed run leaves goes with the next."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from tfr_ops.alerts.delivery import destinations, send_alert
from tfr_ops.document import Document
from tfr_ops.spec import Spec
from tfr_ops.storage import Store, fetch_ahead

Sender = Literal["command", "airflow"]
"""Each sends only its own, since the command does not know a DAG's notifiers."""

_MAX_DETAILS = 10
_MAX_DETAIL_LENGTH = 300


class HeldAlert(Document):
    event: str
    """The key under which its deliveries are marked."""
    title: str
    body: str
    partition: str
    outcome: str
    """Such as "blocked"."""
    cause: str
    failure: bool


def delivery_mark(event: str, destination: int | str) -> str:
    return f"alerts/{event}-{destination}"


def hold(store: Store, sender: Sender, alert: HeldAlert) -> None:
    store.create(f"alerts/held/{sender}/{alert.event}.json", alert.to_bytes())


def has_held(store: Store, sender: Sender) -> bool:
    return next(store.list(f"alerts/held/{sender}/"), None) is not None


def send_digest(
    spec: Spec, store: Store, sender: Sender, notify: Callable[[str, str], None] | None = None
) -> list[str]:
    """Send the held alerts as one. Returns a sentence for each URL that it did not reach, for which they stay held."""
    keys = [info.key for info in store.list(f"alerts/held/{sender}/")]
    held = [alert for alert in fetch_ahead(partial(HeldAlert.find, store), keys) if alert]

    def due(destination: int | str) -> list[HeldAlert]:
        marks = fetch_ahead(store.stat, [delivery_mark(alert.event, destination) for alert in held])
        return [alert for alert, mark in zip(held, marks, strict=True) if mark is None]

    def mark(alerts: list[HeldAlert], destination: int | str) -> None:
        list(fetch_ahead(lambda alert: store.create(delivery_mark(alert.event, destination), b""), alerts))

    undelivered = []
    for number in destinations(spec):
        if alerts := due(number):
            undelivered += send_alert(
                spec,
                *digest_text(spec, alerts),
                failure=any(alert.failure for alert in alerts),
                only=[number],
                delivered=partial(mark, alerts),
            )
    if notify and (alerts := due("notifiers")):
        notify(*digest_text(spec, alerts))
        mark(alerts, "notifiers")
    if not undelivered:
        store.delete(keys)
    return undelivered


def digest_text(spec: Spec, alerts: Sequence[HeldAlert]) -> tuple[str, str]:
    """The title and the body. One alert stays as it is."""
    if len(alerts) == 1:
        return alerts[0].title, alerts[0].body
    ordered = sorted(alerts, key=lambda alert: (not alert.failure, alert.outcome, alert.partition))
    partitions: dict[str, dict[str, None]] = defaultdict(dict)
    for alert in ordered:
        partitions[alert.outcome][alert.partition] = None
    counts = ", ".join(f"{len(names):,} {outcome}" for outcome, names in partitions.items())
    lines = [f"{outcome.capitalize()}: {', '.join(names)}" for outcome, names in partitions.items()]
    lines.append("")
    for alert in ordered[:_MAX_DETAILS]:
        on_one_line = " ".join(f"- {alert.partition}: {alert.cause}".split())
        lines.append(on_one_line[:_MAX_DETAIL_LENGTH])
    if len(ordered) > _MAX_DETAILS:
        lines.append(f"- and {len(ordered) - _MAX_DETAILS:,} more")
    lines += ["", f"Each partition's findings: tfr-ops report {spec.dataset} --partition PARTITION"]
    return f"{spec.name}: {counts}", "\n".join(lines)
