"""How runs and `gc` keep out of each other's way, with no lock and no server.

    mark   `gc`'s intent to delete a build, a verdict, a file, a draft or a version
    lease  a run's intent to use its conversion, and the builds that are made from it
    claim  a commit's intent to name builds, verdicts and files in the next version

Each side writes its intent and only then reads the other's, so at least one of them sees the other:

- `gc` marks what it means to delete, and then keeps whatever is leased, claimed, tagged or named by a version.
- A run takes a lease and then skips marked names. A commit claims all that it names and the latest version does
  not, and then refuses what is marked.

A marked name is never used again: the same work is stored under its next generation, `<key>-1` and so on. So a
`gc` that stalls for a week still deletes nothing that was written since.
"""

import os
import socket
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from tfr_ops.document import Document, sha256
from tfr_ops.errors import DataError, StoreError
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

D = TypeVar("D", bound=Document)

MARKS = "condemned/"
_FEWEST_HASH_DIGITS = 16


class CommitConflict(StoreError):
    """The dataset has changed since the build was judged. A run rebases, then transforms and validates again."""


class Lease(Document):
    """A run in progress. `gc` keeps that run's work. After a crash it expires with age."""

    conversion: str
    base: int
    """The latest version when the run began. `gc` keeps that version and all later ones."""
    run_id: str | None = None
    host: str | None = None
    process: int | None = None
    """The id of the process that does the whole run, where that is no Airflow run."""

    def is_over(self, current_run: str | None) -> bool:
        """Whether its run is known to have ended: it is an earlier try of the current one, or its process is gone."""
        if self.run_id is not None:
            return self.run_id == current_run
        if self.process is not None and self.host == socket.gethostname():
            try:
                os.kill(self.process, 0)  # Signal 0 only asks whether the process exists.
            except OSError as error:
                return isinstance(error, ProcessLookupError)
        return False


class Claim(Document):
    """A commit in progress. It needs no clock: it is void once its version's number is taken, or its draft is gone."""

    builds: list[str]
    """The names of its builds, and of the verdicts, constants, schema and old version that it needs too."""
    version_key: str


def mark_for_deletion(store: Store, name: str) -> None:
    store.create(MARKS + name, b"")


def is_marked_for_deletion(store: Store, name: str) -> bool:
    return store.stat(MARKS + name) is not None


def current_generation(store: Store, key: str) -> str:
    """The first generation of this key that is not marked for deletion."""
    name = key
    generation = 0
    while is_marked_for_deletion(store, name):
        generation += 1
        name = f"{key}-{generation}"
    return name


def path_by_hash(store: Store, folder: str, suffix: str, data: bytes) -> str:
    """Where these bytes are to be stored: under their hash, in its current generation."""
    return f"{folder}/{current_generation(store, sha256(data)[:24])}{suffix}"


def read_named_by_hash(store: Store, path: str) -> bytes:
    """Read a file whose name holds the start of its hash. Raises a DataError if the two differ."""
    data = store.read(path)
    if sha256(data)[:_FEWEST_HASH_DIGITS] not in path.rpartition("/")[2]:
        raise DataError(f"{store.uri(path)} does not match the hash in its name. Restore it from a backup.")
    return data


def build_of(verdict: str) -> str:
    """The name of the build that a verdict is about, with which the verdict's key starts."""
    return verdict.partition(".")[0]


def key_of(name: str) -> str:
    """The part of a name before its first "-": a key without its generation, or the version that a draft began on."""
    return name.partition("-")[0]


def is_erased_copy(build: str) -> bool:
    """Whether `erase` has written this build. It puts "-e" and a digest after the key."""
    return "-e" in build


def name_of_file(path: str) -> str:
    """The name by which constants or a schema are marked and claimed: their hash, with its generation."""
    file_name = path.rpartition("/")[2]
    return file_name.partition(".")[0]


def is_file_marked(store: Store, path: str | None) -> bool:
    return path is not None and is_marked_for_deletion(store, name_of_file(path))


def draft_name(rebuild: str) -> str:
    """The name by which the draft of a rebuild is marked."""
    return f"draft-{rebuild}"


def read_all(store: Store, kind: type[D], folder: str) -> list[tuple[ObjectInfo, D]]:
    """The leases or the claims in a folder, without those that are released meanwhile."""
    pairs = fetch_ahead(lambda info: (info, kind.find(store, info.key)), store.list(folder))
    return [(info, document) for info, document in pairs if document is not None]


def has_open_claim(store: Store, version_key: str) -> bool:
    """Whether a commit of this version has begun and not ended. If it was killed, only that version frees its build."""
    return any(claim.version_key == version_key for _, claim in read_all(store, Claim, "claims/"))


def take_lease(store: Store, lease: Lease) -> str:
    """Store the lease, and return the path by which it is released."""
    path = f"leases/{uuid.uuid4().hex}.json"
    store.create(path, lease.to_bytes())
    return path


def is_leased(store: Store, conversion: str, current_run: str | None) -> bool:
    """Whether a run that is still going on holds a lease on this conversion."""
    leases = read_all(store, Lease, "leases/")
    return any(lease.conversion == conversion and not lease.is_over(current_run) for _, lease in leases)


def release(store: Store, path: str) -> None:
    """Give up the lease or the claim at this path."""
    with suppress(StoreError):  # It expires by itself.
        store.delete([path])


@contextmanager
def claiming(store: Store, names: Collection[str], version_key: str) -> Iterator[None]:
    """Claim these names for the commit in the block. Raises CommitConflict if one is marked for deletion.

    After an error the claim stays, since a write whose outcome is unknown may still arrive.
    """
    path = f"claims/{uuid.uuid4().hex}.json"
    names = sorted(names)
    store.create(path, Claim(builds=names, version_key=version_key).to_bytes())
    marks = store.fetch_few(lambda name: is_marked_for_deletion(store, name), names)
    for name, marked in zip(names, marks, strict=True):
        if marked:
            release(store, path)
            raise CommitConflict(f"{name} in {store.uri()} was removed by gc, or is damaged. Run its partition again.")
    yield
    release(store, path)
