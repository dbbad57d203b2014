"""A sample's members, unpacked within the limits."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tfr_ops.limits import MAX_RECORD_SIZE, PastLimit, check_expansion, check_size
from tfr_ops.readers.webdataset.members import BadMember


@dataclass
class TarSample:
    file: str
    index: int
    key: str
    members: dict[str, bytes | dict[str, bytes] | None] = field(default_factory=dict)
    """The content of each member by its ending, or the .npy files in it. None for those that no feature reads."""
    size: int = 0
    """The bytes that it holds."""
    fault: tuple[str, str] | None = None
    split: str | None = None
    """The split that its key gives, where keys give any."""

    def add(self, ending: str, content: bytes | dict[str, bytes] | None) -> None:
        if ending in self.members:
            self.fault = "repeated member", f"has two .{ending} members. Give each sample a name of its own."
        self.members[ending] = content

    def refuse(self, ending: str, error: BadMember | PastLimit) -> None:
        """Set its fault, unless it has one already."""
        reason = error.reason if isinstance(error, BadMember) else "member past a limit"
        self.fault = self.fault or (reason, f"has a .{ending} that {error}")

    def make_room(self, size: int) -> None:
        """Count bytes that it is about to hold."""
        try:
            check_size(self.size + size)
        except PastLimit:
            message = f"takes it beyond the limit of {MAX_RECORD_SIZE >> 20} MiB. Write it in smaller parts."
            raise BadMember("member too large", message) from None
        self.size += size


@dataclass
class MemberGrowth:
    """How much the members that were read so far have grown. Each of many may stay within the limits on its own."""

    stored: int = 0
    unpacked: int = 0

    def joined(self, blocks: Iterable[bytes], sample: TarSample) -> bytes:
        """The blocks of one of the sample's members. Raises BadMember for the sample, and PastLimit for all of them."""
        held = []
        for block in blocks:
            self.unpacked += len(block)
            check_expansion(self.unpacked, self.stored)
            sample.make_room(len(block))
            held.append(block)
        return b"".join(held)
