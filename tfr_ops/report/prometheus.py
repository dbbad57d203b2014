"""A dataset's health in Prometheus' text format."""

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from tfr_ops.report.health import Health


def exposition(health: Health) -> str:
    """No label holds a partition, so the number of series stays the same from day to day."""
    registry = CollectorRegistry()
    gauges = {
        "ok": (health.ok, "1 unless the dataset is stale or has an undecided partition."),
        "stale": (health.stale, "1 if no data was published within --max-age."),
        "version": (health.version or 0, "The latest version, or 0."),
        "age_seconds": (health.age_seconds, "The time since data was last published."),
        "last_published_timestamp_seconds": (
            health.published.timestamp() if health.published else None,
            "When data was last published.",
        ),
        "partitions": (health.partitions, "Partitions in the latest version."),
        "blocked_partitions": (len(health.blocked), "Blocked partitions that nobody has accepted or rejected."),
        "rejected_partitions": (len(health.rejected), "Partitions whose last build was rejected."),
        "missing_partitions": (len(health.missing), "Dates that are neither published, blocked nor rejected."),
    }
    for name, (value, meaning) in gauges.items():
        if value is not None:
            Gauge(f"tfr_ops_{name}", meaning, ["dataset"], registry=registry).labels(health.dataset).set(value)
    records = Gauge("tfr_ops_records", "Records in the latest version.", ["dataset", "split"], registry=registry)
    for split, count in health.splits.items():
        records.labels(health.dataset, split).set(count)
    return generate_latest(registry).decode()
