"""A database's URL, and ways to speak of it that never show a password."""

import re
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote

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
SECRET_OPTION = re.compile("pass|pwd|secret|token|key$|odbc_connect", re.IGNORECASE)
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


def of_sqlite_file(path: Any) -> Any:
    """SQLAlchemy's URL of a SQLite file."""
    return sqlalchemy.URL.create("sqlite", database=str(path))


def without_secrets(error: Exception | str, url: str) -> str:
    """An error's text in one line, less any password of the URL, as a whole word in it."""
    found = PLAIN.fullmatch(url)
    options = parse_qsl(url.partition("?")[2])
    secrets = [value for name, value in options if SECRET_OPTION.search(name)]
    if found and found["password"]:
        secrets.append(unquote(found["password"][1:]))
    cause = str(error).replace(url, shown(url))
    for secret in filter(None, secrets):
        spellings = "|".join(map(re.escape, {secret, quote(secret, safe=""), quote_plus(secret)}))
        cause = re.sub(rf"(?<!\w)({spellings})(?!\w)", HIDDEN, cause)
    cause = " ".join(cause.split())
    return cause[:300]
