"""A progress bar for a file that is being read."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(progress: Callable[[], tuple[int, int] | None]) -> Iterator[None]:
    """Show bytes read of bytes in all, if standard error is a terminal. The bar's thread asks for them."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.live import Live
    from rich.progress import BarColumn, DownloadColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    console = Console(stderr=True)
    bar = Progress(
        BarColumn(), TaskProgressColumn(), DownloadColumn(), TimeRemainingColumn(), console=console
    )
    task = bar.add_task("", visible=False)

    def updated() -> Progress:
        with contextlib.suppress(OSError, ValueError):  # The file may be closed just then.
            if known := progress():
                bar.update(task, completed=known[0], total=known[1], visible=True)
        return bar

    with Live(console=console, get_renderable=updated, transient=True, redirect_stdout=False):
        yield
