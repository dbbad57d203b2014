"""Where a source numbers its classes, as COCO and YOLO do, each number must mean one class."""

from collections.abc import Iterator

from tfr_ops.findings import Finding, quoted
from tfr_ops.gate.inputs import BuildProfile, History, Policy


def check(profile: BuildProfile, history: History, policy: Policy) -> Iterator[Finding]:
    for column, names in profile.classes.items():
        for number, text in sorted(names.items()):
            here = text.split("\n")
            usual = history.classes.get(column, {}).get(number, "").split("\n")
            if len(_spellings(here)) > 1:
                conflict = f"{' and '.join(map(quoted, filter(None, here)))} in different files"
            elif _spellings(here) and _spellings(usual) and _spellings(here).isdisjoint(_spellings(usual)):
                conflict = f"{quoted(here[-1])} here, and {quoted(usual[-1])} in the partition next to it"
            else:
                continue
            fix = "Export all of the source with one list of classes. If that has been done, run with --rebuild."
            message = f"The label {number} means {conflict}. {fix}"
            yield Finding(check="classes", feature=column, severity="error", message=message)
            break


def _spellings(names: list[str]) -> set[str]:
    return {name.casefold() for name in names if name}
