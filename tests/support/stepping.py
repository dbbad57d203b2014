"""Runs that stop between stages, and stores that fail on cue."""

import threading

from tfr_ops.engine import exchange
from tfr_ops.engine.context import Context
from tfr_ops.errors import StoreError
from tfr_ops.operations.run.runner import Runner
from tfr_ops.spec import load_spec
from tfr_ops.stages import ingest
from tfr_ops.storage import open_store

OPERATIONS = ("read", "write", "create", "create_from", "stat", "list", "delete")


class Paused:
    """A run that has ingested, and goes on when told."""

    def __init__(self, project, partition=None, store=None):
        self.context = Context(load_spec(project.path), store)
        self.runner = Runner(self.context, workers=1)
        self.job = ingest.ingest(self.context, partition)

    def judge(self):
        self.verdict = self.runner.judge(self.job)
        return self

    def publish(self):
        return self.runner.publish(self.job, self.verdict)


def watched_store(uri, hook):
    """A store that calls `hook(operation, key, perform)` in place of each operation."""
    store, nested = open_store(uri), threading.local()

    def wrap(name, original):
        def operation(*arguments, **options):
            if getattr(nested, "inside", False):
                return original(*arguments, **options)

            def perform():
                nested.inside = True
                try:
                    result = original(*arguments, **options)
                    return iter(list(result)) if name == "list" else result
                finally:
                    nested.inside = False

            return hook(name, arguments[0] if arguments else "", perform)

        return operation

    for name in OPERATIONS:
        setattr(store, name, wrap(name, getattr(store, name)))
    return store


class FailAt:
    """Fails the nth operation: before it happens, or after it with the reply lost. With `and_after`, all later ones."""

    def __init__(self, nth, reply_lost=False, and_after=False):
        self.nth, self.reply_lost, self.and_after = nth, reply_lost, and_after
        self.count, self.lock = 0, threading.Lock()

    def __call__(self, operation, key, perform):
        with self.lock:
            self.count += 1
            count = self.count
        if count == self.nth and self.reply_lost:
            perform()
        if count == self.nth or (count > self.nth and self.and_after):
            raise StoreError(f"{operation} {key} failed on cue")
        return perform()


def shrink_units(monkeypatch, size, fan_in=None):
    """Send a small table down the path of a large one."""
    monkeypatch.setattr(exchange, "UNIT_SIZE", size)
    if fan_in:
        monkeypatch.setattr(exchange, "FAN_IN", fan_in)
        monkeypatch.setattr(exchange, "_SMALLEST_BLOCK", size // (4 * fan_in))
