"""Shows progress on standard error, at a rate that does not affect the measurement."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TextColumn

_REDRAW_INTERVAL_S = 0.5
_LOG_INTERVAL_S = 30.0


def format_duration(seconds: float) -> str:
    """Rounded to the precision of an estimate."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:,.1f} h"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class ProgressDisplay:
    """A progress bar in a terminal or a notebook, and plain lines otherwise."""

    def __init__(self, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self._progress_bar: Progress | None = None
        self._next_update_time = 0.0

    def print_message(self, message: str) -> None:
        if self._progress_bar:
            self._progress_bar.console.out(message, highlight=False)
        elif self._is_enabled:
            print(message, file=sys.stderr, flush=True)

    @contextmanager
    def show_progress(self) -> Iterator[None]:
        """The context in which to call `update_progress`."""
        if not (self._is_enabled and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
            self._next_update_time = time.monotonic() + _LOG_INTERVAL_S
            yield
            return
        # rich's notebook mode needs ipywidgets, and its refresh thread would take CPU time.
        console = Console(stderr=True, force_terminal=True, force_jupyter=False)
        with Progress(
            BarColumn(),
            TextColumn("{task.description:36}"),  # Padded, to overwrite a longer line.
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as progress_bar:
            console.show_cursor()  # Otherwise `kill -9` would leave the terminal without one.
            task_id = progress_bar.add_task(_format_progress(0, None), total=1)
            self._progress_bar = progress_bar
            try:
                yield
                # A notebook cannot erase the bar, so its last state stays visible.
                progress_bar.update(task_id, completed=1, description=_format_progress(1, None))
            finally:
                self._progress_bar = None

    def update_progress(self, completed_fraction: float, remaining_s: float) -> None:
        now = time.monotonic()
        if now < self._next_update_time:
            return
        self._next_update_time = now + (
            _REDRAW_INTERVAL_S if self._progress_bar else _LOG_INTERVAL_S
        )
        description = _format_progress(completed_fraction, remaining_s)
        if self._progress_bar:
            (task_id,) = self._progress_bar.task_ids
            self._progress_bar.update(
                task_id, completed=completed_fraction, description=description, refresh=True
            )
        else:
            self.print_message(description)


def _format_progress(completed_fraction: float, remaining_s: float | None) -> str:
    remaining_text = "" if remaining_s is None else f", about {format_duration(remaining_s)} left"
    return f"{completed_fraction:.0%} measured{remaining_text}"
