"""The one place that says which column has which role."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from popbias_pipeline.errors import UserError
from popbias_pipeline.io.formats.settings import FileSettings
from popbias_pipeline.io.formats.values import are_places, are_ratings, are_times, parse_numbers


def _ids(things: str) -> str:
    return f"({things})(id|no|nr|number|code|key)|id({things})"


_USERS = "user|customer|visitor|reviewer|member|client|learner|student|account|shopper|person"
_ITEMS = "item|movie|product|stock|article|course|book|track|song|game|anime|business|video|app"
_ORDERS = "order|invoice|basket|cart"
DISTANCE = r"(l2|cosine|euclidean)?dist(ances?)?"
# Patterns over a name's lower-case letters and digits. An earlier one beats a later one.
USUAL_NAMES = {
    "user": (_ids("user"), f"{_ids(_USERS)}|uid", f"({_USERS})s?", "username", _ids("session")),
    "item": (
        _ids("item"),
        f"{_ids(_ITEMS)}|iid|asin|isbn|sku",
        f"({_ITEMS})s?|parentasin",
        f"{_ids('artist')}|artist",
    ),
    "time": (
        r"\w*timestamp\w*|unix\w*|epoch|ts|datetime",
        r"(event|review|invoice|order|purchase|rating|transaction)?(time|date|datetime)(utc|ms)?"
        r"|(created|rated|viewed|purchased|ordered)(at|on)",
        r"(served|shown|generated|recommended)(at|on|date|time)?|(week|month)start|day|week|month",
    ),
    "session": (
        f"{_ids(_ORDERS)}|{_ORDERS}",
        f"{_ids('transaction|receipt|checkout')}",
        f"{_ids('session|visit')}|session",
    ),
    "position": (
        "addtocart(order|position|index)|positionin(cart|basket|order)",
        "(cart|basket|order|line|item)?(position|seq|sequence)|line(item)?(no|nr|num|number)",
    ),
    "rating": ("ratings?", "overall|stars|learnerrating", "score"),
    "event": ("event(type|name)?|(action|behaviou?r|interaction|activity)(type|name)?",),
    "quantity": (
        "quantity|qty|units",
        r"(?!\w*(stock|inventory|avail|hand|return|refund|pack|per|min|max))"
        r"(\w*(quantity|qty)\w*|units(sold|ordered)|(num|numberof)units|pieces|pcs)",
    ),
    "total": (),
    "price": ("unitprice", "(item|product|sales?)?price"),
    "cost": ("unitcost|costprice|costperitem", "cost"),
    "rank": ("ranks?|ranking", "position|pos"),
    "score": (
        r"pred(icted)?(rating|score|value|relevance)s?",
        "scores?",
        "predictions?|preds?|relevance|probability|est",
        rf"\w+scores?|(cosine)?sim(ilarity)?|proba?|logits?|estimate[d]?\w*|{DISTANCE}",
        "ratings?",
    ),
    "label": ("liked", "labels?|relevance|relevant|rel|target", "(is)?(click|clicked|positive)"),
    "arm": ("arm(id|name)?", "variant(id|name)?|variation|treatment|bucket|policy|(ab|test)group"),
    "click": ("(is|was)?click(ed|s)?", "click(ed)?(at|on|time|timestamp|date|count)|n(um)?clicks"),
    "showings": ("(n|num|total)?(impressions|showings|views)|(impression|view)count",),
    "event_id": ("(event|message|insert)(id|uuid)",),
    "showing_id": ("(impression|showing)(id|uuid)",),
    "revenue": ("revenue", "value|amount|spend|spent|sales"),
    "group": (),
    "released": (),
    "title": ("title", f"({_ITEMS})?(title|name)", "description"),
}
# Names that a column of many items has, beyond the item's own.
LIST_NAMES = (
    f"(top\\w*|recommended|rec|predicted|ranked|candidate)?({_ITEMS})(ids|list|s)?"
    "|recommendations?|recommended|recs?|reco|predictions?|candidates|top(k|n|\\d*)|ids|list"
)
# A role that several columns could have is left unfilled, or goes to the first.
SPARE = ("rating", "event", "quantity", "price", "cost", "label", "title")
# Though these are named, train may have them and test not.
MAY_LACK = "event", "price", "cost", "total", "label"
UNUSED = "none"  # as the name of a role's column, to read none
KEYS = "id", "key", "code"  # in a file of items, these can only be the item


class Layout(NamedTuple):
    """What a kind of file holds, and the prefix of the settings that say how to read it."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    prefix: str = "data"

    @property
    def roles(self) -> tuple[str, ...]:
        """The required roles, and then the optional ones."""
        return self.required + self.optional

    def without(self, role: str) -> "Layout":
        """This layout, less one optional role."""
        return self._replace(optional=tuple(other for other in self.optional if other != role))


LOG = Layout(
    ("user", "item"), ("time", "rating", "event", "quantity", "price", "cost", "total", "label")
)
LISTS = Layout(("user", "item"), ("rank", "score"), "lists")
DATED_LISTS = LISTS._replace(required=("user", "item", "time"))
IMPRESSIONS = Layout(
    ("item", "arm"),
    ("click", "user", "revenue", "event", "showings", "event_id", "showing_id"),
    "experiment",
)
ITEMS = Layout(("item",), ("title", "group", "released", "price", "cost"))


def squeezed(name: str) -> str:
    """A column's name in lower-case letters and digits, without RecBole's type."""
    return re.sub(r"[\W_]", "", re.sub(r":(token|float)(_seq)?$", "", name.casefold()))


def is_item_key(name: str) -> bool:
    """Whether a column of this name, in a file of items, may hold their ids."""
    plain = squeezed(name)
    return plain in KEYS or any(re.fullmatch(pattern, plain) for pattern in USUAL_NAMES["item"])


def names_of(cells: pd.DataFrame) -> list[str]:
    """None where the file has no header: its columns are then numbered."""
    return [] if cells.columns.dtype.kind == "i" else list(map(str, cells.columns))


def matches(names: Sequence[str], role: str, settings: FileSettings) -> list[int]:
    """The columns with the best claim to a role."""
    plain = [squeezed(name) for name in names]
    if isinstance(given := getattr(settings.columns, role, None), str):
        exact = [at for at, name in enumerate(names) if name == given]
        return exact or [at for at, name in enumerate(plain) if name == squeezed(given)]
    if (usual := settings.usual_names.get(role)) in names:
        return [names.index(usual)]
    for pattern in USUAL_NAMES[role]:
        if found := [at for at, name in enumerate(plain) if re.fullmatch(pattern, name)]:
            return found
    return []


def positions(
    cells: pd.DataFrame, layout: Layout, settings: FileSettings, fixed: dict[str, str]
) -> dict[str, int]:
    """Each role's column. `fixed` names those that the file's shape has settled."""
    names = names_of(cells)
    width = cells.shape[1]
    found = {role: names.index(name) for role, name in fixed.items() if role in layout.roles}
    roles = [role for role in layout.roles if role not in found]
    roles = [
        role for role in roles if _name_of(role, settings) != UNUSED or role in layout.required
    ]
    given = {
        role: at for role in roles if (at := getattr(settings.columns, role, None)) is not None
    }
    usual = () if names else _usual_order(cells, layout, settings)
    known = (
        f"Its columns are {', '.join(names)}."
        if names
        else f"It has {width} columns and no header."
    )
    for role in roles:
        mend = f"Set data.columns.{role} to a name, or a position from 0. {known}"
        if isinstance(at := given.get(role), int):
            rivals = [at] if at < width else []
        elif names or role in given:
            free = [
                "" if n in found.values() and role not in given else name
                for n, name in enumerate(names)
            ]
            rivals = matches(free, role, settings)
            if role == "item" and "user" not in layout.roles and role not in given:
                rivals = rivals or [n for n, name in enumerate(free) if squeezed(name) in KEYS]
        else:
            rivals = [usual.index(role)] if role in usual else []
        if role not in given:
            rivals = [at for at in rivals if at not in given.values()]
        if len(rivals) > 1 and role not in SPARE:
            raise UserError(
                f"the {role} column could be {' or '.join(names[at] for at in rivals)}. {mend}"
            )
        if len(rivals) == 1 or (rivals and role != "rating"):
            found[role] = rivals[0]
        elif role in layout.required or (role in given and role not in MAY_LACK):
            raise UserError(f"it has no {role} column{f' {at!r}' if role in given else ''}. {mend}")
    if found.get("user") == found["item"]:
        raise UserError("data.columns.user and data.columns.item name the same column.")
    if "score" not in given and "score" in found and names:
        _refuse_true_ratings(cells, found)
    return found


def _name_of(role: str, settings: FileSettings) -> str | int | None:
    given = getattr(settings.columns, role, None)
    return settings.usual_names.get(role) if given is None else given


def _refuse_true_ratings(cells: pd.DataFrame, found: dict[str, int]) -> None:
    """Spark calls its prediction `rating`. Beside another column of fractions, that is in doubt."""
    score = cells.iloc[:, found["score"]]
    if "rank" in found or not squeezed(str(score.name)).startswith("rating"):
        return
    for at, (name, column) in enumerate(cells.head(1000).items()):
        if (
            at not in found.values()
            and (parse_numbers(column) % 1 > 0).any()
            and are_ratings(score)
        ):
            raise UserError(
                f"the score could be {score.name} or {name}. Set data.columns.score to the "
                "column of predictions."
            )


def _usual_order(cells: pd.DataFrame, layout: Layout, settings: FileSettings) -> tuple[str, ...]:
    """With no header, the roles in order, as far as the values bear them out."""
    width = cells.shape[1]
    given = settings.columns
    column = dict(enumerate(cells[n] for n in cells))
    if "user" not in layout.required:
        return "item", "title"
    if layout.prefix == "lists":
        if width == 6 and column[1].astype("str").str.fullmatch("Q?0").all():  # a TREC run
            return "user", "", "item", "rank", "score"
        rest = ["rank" if are_places(column[n], column[0]) else "score" for n in range(2, width)]
        return ("user", "item", *rest) if len(set(rest)) == len(rest) else ()
    if width not in (2, 3, 4):
        return ()
    if width == 4 and column[1].astype("str").str.fullmatch("Q?0").all():  # TREC's qrels
        return "user", "", "item", "label"
    if width == 4 and are_times(column[2]) and not are_times(column[3]):
        return "user", "item", "time"
    doubt = None
    if given.user is None and width == 4 and column[0].is_unique and not are_ratings(column[2]):
        doubt = "column 0 looks like row numbers. Set data.columns.user and the others"
    if given.item is None and len(cells) > 9 and column[1].nunique() == 1:
        doubt = "column 1 has one value, so it is not the item. Set data.columns.item"
    if "time" in layout.roles and given.time is None and not settings.time_format and width > 2:
        last = column[width - 1]
        is_doubtful = width == 3 or (parse_numbers(last) % 1 > 0).any()
        if are_ratings(last) or (is_doubtful and not are_times(last)):
            doubt = (
                f"column {width - 1} looks like ratings or counts, not times. Set data.order=row "
                "or random, or data.columns.time"
            )
    if doubt:
        raise UserError(f"it has no header, and {doubt} to a position from 0.")
    return ("user", "item", *{2: (), 3: ("time",), 4: ("rating", "time")}[width])
