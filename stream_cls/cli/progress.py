"""A progress bar for a file that is being read."""

import contextlib
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any


@contextlib.contextmanager
def progress_bar(progress: Callable[[], tuple[int, int] | None]) -> Iterator[None]:
    """Show bytes read of bytes in all, if standard error is a terminal. The bar's thread asks for them."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    class Bar(Progress):
        def get_renderables(self) -> Iterable[Any]:
            if self.task_ids and (known := progress()):
                self.update(self.task_ids[0], completed=known[0], total=known[1], visible=True)
            return super().get_renderables()

    columns = (BarColumn(), TaskProgressColumn(), DownloadColumn(), TimeRemainingColumn())
    with Bar(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        bar.add_task("", visible=False)
        yield
