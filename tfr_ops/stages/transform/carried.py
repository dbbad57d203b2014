"""What a build takes over from the published one whose shards it was made of, as if it had run all the steps."""

import json
import re
from collections.abc import Iterator
from functools import cached_property

from tfr_ops.catalog import Manifest, Quarantine
from tfr_ops.catalog.documents import Joined, JoinedRows
from tfr_ops.catalog.origins import encode_fingerprints, read_fingerprints
from tfr_ops.catalog.trails import Period, Reaches, key_of_reaches
from tfr_ops.document import sha256
from tfr_ops.engine.builds import earlier_build
from tfr_ops.engine.job import Appended
from tfr_ops.engine.reaches import Surroundings
from tfr_ops.engine.schedule import Schedule
from tfr_ops.features.hiding import NOT_SHOWN, without_values
from tfr_ops.findings import HIDDEN, Counts, Finding, FindingsByTopic, Reject, quoted
from tfr_ops.plan.graph import descendants
from tfr_ops.plan.privacy import hidden_inputs, hide_in_findings
from tfr_ops.readers.columns import match_columns
from tfr_ops.records.ipc import from_ipc, to_ipc
from tfr_ops.spec import digest
from tfr_ops.stages.ingest.side_changes import with_recorded_rows
from tfr_ops.storage import fetch_ahead
from tfr_ops.transforms.joined_rows import to_store


class CarriedOver:
    """Each file is copied, without the values that the appended steps drop or replace."""

    def __init__(self, schedule: Schedule, appended: Appended) -> None:
        """The schedule has taken the records through the appended steps."""
        self._schedule = schedule
        self._appended = appended
        self._context = schedule.context
        self._store = schedule.context.store
        self._job = schedule.job
        self._earlier = with_recorded_rows(self._store, earlier_build(self._context, appended, self._job.partition))
        self._steps = self._context.plan.steps[: appended.start]
        self._hidden = hidden_inputs(self._steps) | self._context.plan.hidden
        self.labels = {step.label for step in self._steps}
        """Those of the steps that the published build has run."""
        self.places = self._earlier.places or []

    @property
    def times(self) -> dict[str, Period]:
        return {label: trail.period for label, trail in (self._earlier.trails or {}).items()} | self._schedule.times

    @property
    def past(self) -> str | None:
        """What the build's key holds of all that its steps have looked back on.

        The draft may lack a partition that the published records have seen, as while that is blocked. The source
        would then give other records, so the build must not have the key of those.
        """
        key = key_of_reaches(self._reaches | self._schedule.reaches)
        published = Surroundings.of(self._context, self._job, self._context.dataset.version(self._appended.version))
        seen = published.renewed(self._job.partition, self._earlier.reaches or {})
        return key if seen == self._reaches else digest(key, key_of_reaches(seen))

    @cached_property
    def _reaches(self) -> Reaches:
        return self._schedule.surroundings.renewed(self._job.partition, self._earlier.reaches or {})

    def added_to(self, new: Manifest) -> Manifest:
        """`new` is the manifest of the appended steps alone."""
        earlier = self._earlier
        folder = f"builds/{new.build}"
        findings: FindingsByTopic = {}
        for finding in (*map(self._finding, earlier.findings), *new.findings):
            finding.add_to(findings)
        quarantine = fetch_ahead(lambda file: self._quarantine(file, folder), earlier.quarantine, ahead=4)
        trails = {
            label: trail.copied(self._store, self._store, folder) for label, trail in (earlier.trails or {}).items()
        }
        joins = [self._joined(joined, folder) for joined in earlier.joins or ()]
        update = {
            "contract": new.contract.with_seen(earlier.contract.detected, earlier.contract.revised),
            "counts": _in_sequence(earlier.counts, new.counts),
            "quarantine": [*quarantine, *new.quarantine],
            "findings": list(findings.values()),
            "joins": [*joins, *(new.joins or ())] or None,
            "classes": earlier.classes,
            "sparse": earlier.sparse,
            "source_records": earlier.source_records,
            "source_audit": self._source_audit(folder),
            "fingerprints": [*self._fingerprints(folder), *(new.fingerprints or ())] or None,
            "trails": trails | (new.trails or {}) or None,
            "reaches": self._reaches | (new.reaches or {}) or None,
        }
        return new.model_copy(update=update)

    def _source_audit(self, folder: str) -> str | None:
        if not (self._job.source_rules and self._earlier.source_audit):
            return None
        path = f"{folder}/{self._earlier.source_audit.rpartition('/')[2]}"
        self._store.create(path, self._store.read(self._earlier.source_audit))
        return path

    def _fingerprints(self, folder: str) -> Iterator[str]:
        wanted = self._context.plan.fingerprinted
        for orders, columns in read_fingerprints(self._store, self._earlier.fingerprints or ()):
            if kept := {name: values for name, values in columns.items() if name in wanted}:
                yield self._put(f"{folder}/fingerprints", encode_fingerprints(orders, kept))

    def _joined(self, joined: Joined, folder: str) -> Joined:
        plan = self._context.plan
        label = joined.step
        hidden = self._context.sides[label].step.context.hidden

        def copied(file: JoinedRows) -> JoinedRows:
            rows = to_store(from_ipc(self._store.read(file.path)), hidden)
            return file.model_copy(update={"path": self._put(f"{folder}/joined", to_ipc(rows))})

        update = {
            "features": sorted(descendants(plan.steps, label) & plan.features.keys()),
            "rows": list(map(copied, joined.rows)),
            "side": None if label in self._job.earlier else self._job.whole_sides.get(label),
        }
        if joined.bad_side_record and self._appended.hides_more:
            update["bad_side_record"] = NOT_SHOWN
        return joined.model_copy(update=update)

    def _put(self, stem: str, data: bytes) -> str:
        path = f"{stem}-{sha256(data)[:24]}"
        self._store.create(path, data)
        return path

    def _quarantine(self, file: Quarantine, folder: str) -> Quarantine:
        return Quarantine.write(self._store, folder, list(map(self._reject, file.read(self._store))))

    def _reject(self, reject: Reject) -> Reject:
        """Only the message on a cell of the source is known to quote nothing but that cell."""
        if not self._appended.hides_more:
            return reject
        cells = {column: value for column, value in json.loads(reject.record or "{}").items() if self._shows(column)}
        is_on_shown_cell = reject.record and reject.feature and self._shows(reject.feature)
        message = reject.message if is_on_shown_cell else without_values(reject.reason, reject.message)
        record = reject.record and json.dumps(cells, ensure_ascii=False)
        return reject.model_copy(update={"message": message, "record": record})

    def _shows(self, column: str) -> bool:
        plan = self._context.plan
        return column not in plan.hidden and not match_columns(plan.declared, [column]).keys() <= plan.hidden

    def _finding(self, finding: Finding) -> Finding:
        if not self._appended.hides_more:
            return finding
        makers = [step for step in self._steps if finding.feature in step.lineage]
        is_hidden_by_a_step = any(hide_in_findings(step, [finding]) != [finding] for step in makers)
        quotes_keys = finding.check == "join"
        if not (finding.feature in self._hidden or is_hidden_by_a_step or quotes_keys):
            return finding
        name = quoted(finding.feature)
        # A value may hold quotes itself, so all from the first to the last goes.
        message = name.join(re.sub(r'".*"', HIDDEN, text) for text in finding.message.split(name))
        for value in filter(None, finding.values):
            message = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", HIDDEN, message)
        return finding.model_copy(update={"message": message, "values": ()})


def _in_sequence(first: Counts, second: Counts) -> Counts:
    """The second steps were given what the first have published. Nothing is inferred, so the balance checks that."""
    return Counts(
        read=first.read,
        added=first.added + second.added,
        quarantined=first.quarantined + second.quarantined,
        filtered=first.filtered + second.filtered,
        merged=first.merged + second.merged,
        published=second.published,
    )
