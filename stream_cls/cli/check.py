"""`stream-cls check`: what `run` would meet."""

import dataclasses
import functools
from typing import Any

import typer

from stream_cls.cli.run import run


@functools.wraps(run, assigned=("__annotations__",))  # So that it takes whatever `run` does.
def check(**arguments: Any) -> None:
    """Try the arguments of `run`, and change nothing.

    It reports the connection, rights, topics and transactions.
    It shows how a few records of each input would be read.

    A running worker is not disturbed. The status is 1 if there is a problem.
    """
    from stream_cls.cli.checking import Verdict, findings_for
    from stream_cls.cli.logs import start_logging
    from stream_cls.cli.terminal import print_line
    from stream_cls.settings import load_settings
    from stream_cls.worker import Job

    configure = functools.partial(load_settings, arguments["config"], arguments["assignments"] or ())
    start_logging(configure().log)
    job, problems = Job(**{field.name: arguments[field.name] for field in dataclasses.fields(Job)}), 0
    for finding in findings_for(job, lambda stored: configure(base=stored)):
        problems += finding.verdict is Verdict.PROBLEM
        print_line(f"{finding.verdict:<8} {finding.subject}: {finding.detail}")
        for line in finding.lines:
            print_line(f"{'':<10} {line}")
    print_line()
    print_line(f"{problems} problem{'s' * (problems > 1)}." if problems else "No problem was found.")
    if problems:
        raise typer.Exit(1)
