"""A pass: units of work that can run anywhere and in any order, with their plan and their results on the store."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, TypeVar

from tfr_ops.document import Document
from tfr_ops.spill import batched
from tfr_ops.storage import Store

U = TypeVar("U", bound=Document)
R = TypeVar("R", bound=Document)

_PAGE = 32
"""Units in a page. A unit reads only its own page, or the reading would grow with the square of the input."""
# How many pages are held at once. A page may name 32,000 files, and ingest holds the listing too.
_PAGES_READ = 8
_PAGES_WRITTEN = 2


class PendingUnits(Document):
    """The unfinished units of one pass."""

    folder: str
    units: list[int]
    writes_shards: bool = False
    """Whether it is the last pass of the transform stage."""


class _PassPlan(Document):
    units: int


class Pass(Generic[U, R]):
    """Everything is written create-only. A unit is finished once its result is there, and the first result counts."""

    def __init__(
        self, store: Store, folder: str, unit: type[U], result: type[R], output: tuple[Store, str] | None = None
    ) -> None:
        """`output` is the store and the folder of the results, if they do not lie beside the plan."""
        self.store = store
        self.folder = folder
        self._unit = unit
        self._result = result
        self.output_store, self.output_folder = output or (store, folder)
        self._count: int | None = None

    def plan(self, units: Callable[[], Iterable[U]]) -> None:
        """Store the units, unless that was done before. They must be the same whoever plans."""
        plan = _PassPlan.find(self.store, f"{self.folder}/plan.json")
        if plan is None:
            lines = (unit.model_dump_json(exclude_none=True) for unit in units())
            pages = enumerate(batched(lines, _PAGE))
            count = sum(self.store.fetch_ahead(self._write_page, pages, _PAGES_WRITTEN))
            plan = _PassPlan(units=count).create_or_load(self.store, f"{self.folder}/plan.json")
        self._count = plan.units

    def _write_page(self, page: tuple[int, list[str]]) -> int:
        number, lines = page
        self.store.create(f"{self.folder}/plan/{number:06d}.jsonl", "\n".join(lines).encode())
        return len(lines)

    def __len__(self) -> int:
        if self._count is None:
            self._count = _PassPlan.load(self.store, f"{self.folder}/plan.json").units
        return self._count

    def _read_page(self, number: int) -> list[bytes]:
        return self.store.read(f"{self.folder}/plan/{number:06d}.jsonl").split(b"\n")

    def unit(self, number: int) -> U:
        return self._unit.model_validate_json(self._read_page(number // _PAGE)[number % _PAGE])

    def units(self) -> Iterator[U]:
        pages = math.ceil(len(self) / _PAGE)
        for page in self.store.fetch_ahead(self._read_page, range(pages), _PAGES_READ):
            yield from map(self._unit.model_validate_json, page)

    def pending(self) -> PendingUnits | None:
        done = {info.key for info in self.output_store.list(f"{self.output_folder}/done/")}
        units = [number for number in range(len(self)) if self._result_key(number) not in done]
        return PendingUnits(folder=self.output_folder, units=units) if units else None

    def run(self, number: int, work: Callable[[U], R]) -> None:
        if self.output_store.stat(self._result_key(number)) is None:
            self.store_result(number, work(self.unit(number)).to_bytes())

    def store_result(self, number: int, result: bytes) -> None:
        self.output_store.create(self._result_key(number), result)

    def result(self, number: int) -> R:
        return self._result.load(self.output_store, self._result_key(number))

    def results(self) -> Iterator[R]:
        return self.output_store.fetch_ahead(self.result, range(len(self)))

    def _result_key(self, number: int) -> str:
        return f"{self.output_folder}/done/{number:06d}.json"
