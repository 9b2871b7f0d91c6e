"""The one error that users are meant to see."""

import click

OUT_OF_MEMORY = "Out of memory. Use less data or, in a run, set workers=1."


class UserError(click.ClickException):
    """Bad input or settings. The message names the cause and the mend.

    It derives from click's error so that `kedro run` and `popbias` print it with no traceback.
    """
