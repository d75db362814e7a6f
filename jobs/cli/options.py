"""What the verbs share."""

from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

import lake

if TYPE_CHECKING:
    from lake.jobs.api import Lake

Reference = Annotated[
    str | None, Option(metavar="NAME", help="Needed if the lake has more than one.")
]
Replace = Annotated[bool, Option("--replace", help="Take the place of what has the same name.")]


def open_lake(context: Context) -> "Lake":
    if not context.obj:
        raise lake.InputError("name a lake with --lake URI before the verb, or STRAINLAKE_URI")
    return lake.open(context.obj)
