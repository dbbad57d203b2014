"""The part of a recording that a record means."""

from typing import NamedTuple

from tfr_ops.media.formats import BadMedia

DOUBTFUL_SPAN = "span in doubt"
_SLACK = 0.1
"""By how many seconds a stated length may fall short of the clip's, through rounding and a codec's padding."""
_OVERRUN = 1
"""By how many seconds a span may reach past the end, as it does where its times are rounded up."""
_MOST_FRAMES = 2**60


class Span(NamedTuple):
    start: float
    length: float | None
    """None where it reaches to the end."""
    unit: str | None
    """None where nothing says that it is to be cut out, nor what its numbers count."""

    def frames(self, total: int, rate: int) -> range:
        """The frames to keep of a recording. One that has the span's length has been cut already."""
        frames_in = {"seconds": rate, "milliseconds": rate / 1000, "samples": 1}
        scales = [frames_in[self.unit]] if self.unit else frames_in.values()
        parts = [self._scaled(scale, total) for scale in scales]
        shortest = total - _SLACK * rate
        longest = total + _OVERRUN * rate
        if self.length is not None and any(shortest <= len(part) <= longest for part in parts):
            return range(total)
        if self.unit is None:
            if any(0 <= part.start < total and _SLACK * rate <= len(part) < shortest for part in parts):
                raise BadMedia(DOUBTFUL_SPAN, "the record's times cover only a part of the recording.")
            return range(total)
        [part] = parts
        if not (part and 0 <= part.start < total and part.stop <= longest):
            message = f"the record's times, in {self.unit}, do not lie within the recording of {total / rate:,.1f} s."
            raise BadMedia("span outside the audio", f"{message} Correct them, or the feature's `segment`.")
        return range(part.start, min(part.stop, total))

    def _scaled(self, scale: float, total: int) -> range:
        first = _frames(self.start * scale)
        return range(first, total if self.length is None else first + _frames(self.length * scale))


def _frames(count: float) -> int:
    return round(max(-_MOST_FRAMES, min(count, _MOST_FRAMES)))
