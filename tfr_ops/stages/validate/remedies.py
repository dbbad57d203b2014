"""Adding to the findings on changed columns the edit of the spec that mends them."""

import json
import shlex
from contextlib import suppress
from itertools import islice

from tfr_ops.engine.context import Context
from tfr_ops.errors import TfrOpsError
from tfr_ops.findings import Finding
from tfr_ops.inference.remedies import Remedies, Remedy, Symptoms
from tfr_ops.readers.conform import ABSENCE_CHECKS, UNDECLARED, without_advice
from tfr_ops.spec.yaml_text import entry, scalar
from tfr_ops.validators.base import CheckInput
from tfr_ops.wording import SHOWN

_BAD_RECORDS = "bad_records"
_CHECKS = (*ABSENCE_CHECKS, UNDECLARED, _BAD_RECORDS)
_QUARANTINE_FILES_READ = 3


def with_remedies(context: Context, build: CheckInput, findings: list[Finding]) -> list[Finding]:
    """Where no remedy is known, or the source can no longer be read, a finding keeps its general advice."""
    of_sides = tuple(f"In the side of {label}:" for label in context.sides)
    mendable = [it for it in findings if it.check in _CHECKS and not it.message.startswith(of_sides)]
    remedies: list[Remedy] = []
    with suppress(TfrOpsError):
        if mendable:
            remedies = Remedies(context.source, build.manifest.partition, _symptoms(build, mendable)).find()

    def advised(finding: Finding) -> Finding:
        chosen = [remedy for remedy in remedies if _mends(remedy, finding)] if finding in mendable else []
        if not chosen:
            return finding
        facts = finding.message if finding.check == _BAD_RECORDS else without_advice(finding)
        return finding.model_copy(update={"message": f"{facts} {_advice(context, build, chosen)}"})

    return list(map(advised, findings))


def _symptoms(build: CheckInput, findings: list[Finding]) -> Symptoms:
    manifest = build.manifest
    files = manifest.quarantine if any(finding.check == _BAD_RECORDS for finding in findings) else []
    symptoms = Symptoms(read=manifest.counts.read)
    symptoms.add_findings(findings)
    for file in islice(files, _QUARANTINE_FILES_READ):
        symptoms.add_rejects(file.read(build.catalog.store))
    for column, reason in symptoms.bad:
        symptoms.bad[column, reason] = manifest.reasons[f"{column}: {reason}"]
    return symptoms


def _mends(remedy: Remedy, finding: Finding) -> bool:
    if finding.check == UNDECLARED:
        # The keys below a column may be data, as a map's are, so only a column that the finding names is shown.
        column = remedy.settings.get("column", remedy.feature)
        return remedy.cause == "renamed" or (remedy.cause == "new" and column in finding.values)
    if finding.check == _BAD_RECORDS:
        return remedy.cause in ("fractions", "blanks")
    return remedy.feature == finding.feature


def _advice(context: Context, build: CheckInput, remedies: list[Remedy]) -> str:
    path = context.spec.origin.path
    spec = shlex.quote(path.name) if path else "SPEC"
    sentences = [_edit(remedy) for remedy in remedies[:SHOWN]]
    if len(remedies) > SHOWN:
        sentences.append(f"There are {len(remedies) - SHOWN:,} more such edits.")
    version = build.version
    has_others = version is not None and len(version.partitions) > (build.manifest.partition in version.partitions)
    if has_others and any(remedy.needs_rebuild for remedy in remedies):
        sentences.append(f"That needs a rebuild: `tfr-ops run {spec} --rebuild`.")
    else:
        sentences.append("That needs no rebuild.")
    if path:
        sentences.append(f"`tfr-ops init --update {spec}` makes the edit.")
    return " ".join(sentences)


def _edit(remedy: Remedy) -> str:
    name = remedy.feature
    if remedy.cause == "new":
        return f"To read it, add the feature `{entry(name, remedy.settings)}`, or else list it under source.ignore."
    if remedy.cause == "renamed":
        columns = json.dumps(remedy.settings["column"], ensure_ascii=False)
        return f"If {name} was renamed, give the feature `column: {columns}`."
    given = " and ".join(f"`{entry(key, value)}`" for key, value in remedy.settings.items())
    if remedy.cause == "lost":
        ignore = f"set `validation.presence.ignore: {scalar([name])}`"
        if given:
            return f"If it is gone for good, give the feature {given}, and {ignore}."
        return f"If it is gone for good, {ignore}."
    what = "has fractions" if remedy.cause == "fractions" else "has blanks"
    return f"If {name} {what} from now on, give the feature {given}."
