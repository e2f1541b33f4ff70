"""Messages and progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from asdl.pipeline.text import duration_text

_FIRST_LINE_S, _LATER_LINES_S = 5, 30


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with each amount done: a bar in a terminal, rare lines in a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(title, total=total)
            yield lambda amount: bar.advance(task, amount)
        return
    done, due = 0.0, time.monotonic() + _FIRST_LINE_S
    first: tuple[float, float] | None = None  # the first step pays for start-up: time from its end

    def advance(amount: float) -> None:
        nonlocal done, due, first
        done, now = done + amount, time.monotonic()
        first = first or (done, now)
        if now >= max(due, first[1] + 2) and first[0] < done < total:
            due, left = now + _LATER_LINES_S, (total - done) * (now - first[1]) / (done - first[0])
            say(f"{title}: {done / total:.0%}, {duration_text(left)} left")

    yield advance
