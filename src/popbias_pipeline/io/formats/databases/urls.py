"""A database's URL, and ways to speak of it that never show a password."""

import re
from typing import Any

from popbias_pipeline.core.lazy import Lazy
from popbias_pipeline.errors import UserError

sqlalchemy = Lazy("sqlalchemy")

SCHEME = re.compile(r"\w[\w+]+://")
HIDDEN = "***"
# A URL in which it is plain what the password is. Nothing of any other is ever shown.
PLAIN = re.compile(
    r"(?P<scheme>\w[\w+]+://)"
    r"(?:(?P<user>[^:/?]*)(?P<password>:(?![^@]*\?[^@]*=)[^@]*)?@)?"
    r"(?P<place>(?:\[[\w:.]+\]|[^/:?@#]*)(?::\d+)?(?:/[^?@#;]*)?)"
    r"(?:\?.*)?",
    re.DOTALL,
)
# What is no URL of ours, and yet may hold a password: a slip of the keys, JDBC or a DSN.
HAS_PASSWORD = re.compile(r":/+[^/]*:.*@|\b(password|pwd)\s*=", re.IGNORECASE | re.DOTALL)
NOT_A_URL = (
    "it is no URL such as postgresql://USER:PASSWORD@HOST/DATABASE#TABLE. "
    "In a password, write @ as %40, ? as %3F and # as %23."
)


def parted(text: str) -> tuple[str, str]:
    """The URL and the table of `URL#TABLE`. Either may hold a #, and the table may be empty."""
    if text.startswith("sqlite"):
        url, _, table = text.partition("#")
        return url, table
    start = text.rfind("@") + 1
    has_options = "?" in text[start:].partition("#")[0]
    mark = text.rfind("#", start) if has_options else text.find("#", start)
    return (text, "") if mark < 0 else (text[:mark], text[mark + 1 :])


def shown(url: str) -> str:
    """The URL without its password, and without its options, which may hold one too."""
    if url.startswith("sqlite") and ":///" in url:
        return url.partition("?")[0]
    if not (found := PLAIN.fullmatch(url)):
        return f"{url.partition('://')[0]}://{HIDDEN}"
    password = f":{HIDDEN}" if found["password"] else ""
    user = "" if found["user"] is None else f"{found['user']}{password}@"
    return f"{found['scheme']}{user}{found['place']}"


def is_plain(url: str) -> bool:
    """Whether its password can be told from its other parts."""
    return not shown(url).endswith(f"://{HIDDEN}")


def parsed(url: str) -> Any:
    """SQLAlchemy's form of it."""
    try:
        found = sqlalchemy.make_url(url)
    except (ValueError, sqlalchemy.exc.ArgumentError):
        raise UserError(NOT_A_URL) from None
    if found.password == HIDDEN:
        raise UserError("its password was not stored. Give the URL again.")
    return found


def without_secrets(error: Exception, url: Any) -> str:
    """An error's text in one line, less the password and the options' values."""
    cause = " ".join(str(error).split())
    for secret in filter(None, [url.password, *url.query.values()]):
        cause = cause.replace(str(secret), HIDDEN)
    return cause[:300]
