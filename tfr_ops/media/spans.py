"""The part of a recording that a record means."""

from typing import NamedTuple

from tfr_ops.media.formats import BadMedia

DOUBTFUL_SPAN = "span in doubt"
SLACK = 0.1
"""By how many seconds a stated length may differ from the clip's, through rounding and a codec's padding."""


class Span(NamedTuple):
    start: float
    length: float | None
    """None where it reaches to the end."""
    unit: str | None
    """None where nothing says that it is to be cut out, nor what its numbers count."""

    def frames(self, total: int, rate: int) -> range:
        """The frames to keep of a recording. One that has the span's length has been cut already."""
        frames_in = {"seconds": rate, "milliseconds": rate / 1000, "samples": 1}
        slack = SLACK * rate
        scales = [frames_in[self.unit]] if self.unit else list(frames_in.values())
        if self.length is not None and any(abs(self.length * scale - total) <= slack for scale in scales):
            return range(total)
        parts = [self._scaled(scale, total) for scale in scales]
        inside = [part for part in parts if part.start >= 0 and part.stop <= total + slack]
        if self.unit is None:
            if any(slack <= len(part) < total - slack for part in inside):
                raise BadMedia(DOUBTFUL_SPAN, "the record's times cover only a part of the recording.")
            return range(total)
        if not (inside and inside[0] and inside[0].start < total):
            message = f"the record's times, in {self.unit}, are no part of the recording of {total / rate:,.1f} s."
            raise BadMedia("span outside the audio", f"{message} Correct them, or the feature's `segment`.")
        return range(inside[0].start, min(inside[0].stop, total))

    def _scaled(self, scale: float, total: int) -> range:
        first = round(self.start * scale)
        return range(first, total if self.length is None else first + round(self.length * scale))
