"""The one error that users are meant to see."""

import click


class UserError(click.ClickException):
    """Bad input or settings. The message names the cause and the mend.

    It derives from click's error so that `kedro run` and `popbias` print it with no traceback.
    """
