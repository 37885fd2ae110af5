"""`stream-cls rollback`."""

from typing import Annotated

import typer

from stream_cls.cli.options import State


def rollback(
    state: State,
    to: Annotated[
        int | None, typer.Option(metavar="VERSION", help="By default, the latest before the present one.")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Only show the models that are kept.")] = False,
) -> None:
    """Return to an earlier model, after a burst of bad labels. First stop the worker, unless in a group.

    The place in the input and the remembered documents stay, so the bad labels are not learned again.
    """
    from stream_cls.cli.terminal import print_table
    from stream_cls.state.models import in_group, kept_models, roll_back

    if only_list:
        rows = [(str(each.model_version), f"{each.time:%Y-%m-%d %H:%M:%S}") for each in kept_models(state)]
        print_table(("version", "saved (UTC)"), rows)
        return
    if in_group(state):
        from stream_cls.group.orders import send_rollback

        kept = send_rollback(state, to)
    else:
        kept = roll_back(state, to)
    typer.echo(
        f"Restored the model of version {kept.model_version}, saved {kept.time:%Y-%m-%d %H:%M:%S} UTC."
    )
