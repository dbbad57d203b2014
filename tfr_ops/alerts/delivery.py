"""Delivering a message to the spec's alerts, through Apprise. The URLs are secrets, and are never shown."""

import logging
import re
import time
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from typing import Any

from tfr_ops.spec import Spec

ATTEMPTS = 3
PAUSE = 1.0
CUT = " [cut]"
_TITLE_MARKUP = 20
"""What Apprise may put around a title that goes into the body."""


def check_alerts(spec: Spec) -> None:
    """A URL that Apprise cannot use is a spec error now, and not a silence when it matters."""
    for number, url in _urls(spec):
        if _service(url) is None:
            raise spec.origin.error(
                ("alerts", number),
                "Apprise does not know this URL. For a webhook write json://host/path or jsons://host/path; "
                "for others, such as slack:// and mailto://, see Apprise's list of services",
            )


def send_alert(
    spec: Spec,
    title: str,
    body: str,
    *,
    failure: bool = True,
    only: Container[int] | None = None,
    delivered: Callable[[int], object] = lambda number: None,
) -> list[str]:
    """Send a message to the spec's alerts. Returns a sentence for each URL that it could not be delivered to.

    Args:
        spec: Its `alerts` are the URLs.
        title: The message's title.
        body: Its text.
        failure: Whether it tells of a failure, and not of a warning.
        only: The places in the list of the URLs to send it to. By default, all.
        delivered: Called with the place of each URL that it has reached.
    """
    undelivered = []
    for number, url in _urls(spec):
        if only is not None and number not in only:
            continue
        if _deliver(url, _inert(title), body, "failure" if failure else "warning"):
            delivered(number)
        else:
            scheme = url.partition("://")[0] if "://" in url else "?"
            undelivered.append(f"alerts[{number}] ({scheme}://) was not delivered in {ATTEMPTS} attempts.")
    return undelivered


def destinations(spec: Spec) -> list[int]:
    """The places in the list of the URLs that are not empty."""
    return [number for number, _ in _urls(spec)]


def _urls(spec: Spec) -> list[tuple[int, str]]:
    """Each URL with its place in the list. An empty one, as from `${ALERT_URL:-}`, is no alert."""
    return [(number, url.strip()) for number, url in enumerate(spec.alerts) if url.strip()]


@contextmanager
def _without_log() -> Iterator[None]:
    """Apprise's messages may quote the URL. Each use has a filter of its own, so that threads may overlap."""

    def refuse(record: logging.LogRecord) -> bool:
        return False

    log = logging.getLogger("apprise")
    log.addFilter(refuse)
    try:
        yield
    finally:
        log.removeFilter(refuse)


@_without_log()
def _service(url: str) -> Any:
    import apprise

    service = apprise.Apprise()
    return service if service.add(url) else None


@_without_log()
def _deliver(url: str, title: str, body: str, kind: str) -> bool:
    if (service := _service(url)) is None:
        return False
    for server in service:
        title, body = _fitted(server, title, body)
    for attempt in range(ATTEMPTS):
        time.sleep(PAUSE * attempt)
        # Declared as text, so that Apprise escapes it for services that take HTML.
        if service.notify(title=title, body=body, notify_type=kind, body_format="text"):
            return True
    return False


def _fitted(server: Any, title: str, body: str) -> tuple[str, str]:
    """Cut to the service's limits, since many drop a longer message. `?overflow=split` in the URL sends all of it.

    The last paragraph says what to do, so the cut comes before it wherever it takes at most half of the room.
    """
    from apprise.conversion import convert_between

    if server.overflow_mode == "split":
        return title, _inert(body)
    has_title_field = server.title_maxlen > 0
    title = title[: server.title_maxlen if has_title_field else server.body_maxlen // 3]
    room = server.body_maxlen - server.overflow_buffer
    if not has_title_field or server.overflow_amalgamate_title:
        room -= len(title) + _TITLE_MARKUP

    def length(text: str) -> int:
        """The length of the text as it is sent: the escapes of HTML or Markdown count."""
        formats = server.notify_format
        sent_as = formats if isinstance(formats, str) else server.resolve_format("text")
        return len(convert_between("text", sent_as, _inert(text)))

    if length(body) <= room:
        return title, _inert(body)
    head, gap, tail = body.rpartition("\n\n")
    if head and 2 * length(tail) <= room:
        ending = CUT + gap + tail
    else:
        head = body
        ending = CUT
    kept = bisect_right(range(1, len(head)), room, key=lambda size: length(head[:size] + ending))
    return title, _inert(head[:kept] + ending)


def _inert(text: str) -> str:
    """The text with nothing that a chat service takes for a mention or a link, even where Apprise restores a `<`."""
    text = re.sub(r"([!@#]|://).*>", lambda match: match[0].replace(">", "\u203a"), text)
    text = re.sub(r"<(?=[!@#]|\w+://)", "\u2039", text)
    return re.sub(r"(?<=@)(?=everyone|here|channel|all)|(?<=\])(?=\()|(?<=&)(?=[gl]t;)", "\u200b", text)
