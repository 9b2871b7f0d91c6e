"""Base classes of all settings, and of the parts that a cell is assembled from."""

import inspect
import pkgutil
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from popbias_pipeline.errors import UserError

OUR_PARTS = tuple(
    f"popbias_pipeline.{name}." for name in ("mining", "models", "objectives", "rerankers")
)


def _from_percentage(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


# A share of a whole, written as 0.05 or as 5%.
Share = Annotated[float, Field(ge=0, lt=1), BeforeValidator(_from_percentage)]
WholeShare = Annotated[float, Field(ge=0, le=1), BeforeValidator(_from_percentage)]  # or all of it


class Spec(BaseModel):
    """Settings that are typed, immutable, and refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Any) -> Self:
        """Validate, and word each fault as one line."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            faults = dict.fromkeys(_word(fault) for fault in error.errors())
            raise UserError("Bad settings:\n  " + "\n  ".join(list(faults)[:6])) from None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, dict) and (
            unknown := [k for k in values if k not in cls.model_fields]
        ):
            raise ValueError(
                f"unknown key {unknown[0]!r}; use one of {', '.join(cls.model_fields)}"
            )
        return values


def _word(fault: Any) -> str:
    # The names of a union's members are of no use to the reader.
    where = ".".join(str(step) for step in fault["loc"] if not re.search(r"[-[]", str(step)))
    what = fault["msg"].removeprefix("Value error, ")
    if fault["type"] not in ("value_error", "missing"):
        what += f", not {fault['input']!r}"
    return f"{where}: {what}" if where else what


class Part(Spec):
    """A miner, model, objective or re-ranker: its settings and its behaviour in one class.

    A direct subclass is a family. Its `kind` picks a member: the name of one that ships, or the
    import path of a class of the user's own.
    """

    kind: str
    family: ClassVar[type["Part"]]
    members: ClassVar[dict[str, type["Part"]]]
    ranges: ClassVar[dict[str, Any]] = {}  # of the settings that a search tries: see core/ranges.py

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if Part in cls.__bases__:
            cls.family = cls
            cls.members = {}
        elif isinstance(kind := cls.model_fields["kind"].default, str):
            cls.members.setdefault(kind, cls)

    def blamed(self) -> AbstractContextManager[None]:
        """Turns whatever goes wrong within a plug-in into a message that names it."""
        is_ours = type(self).__module__.startswith(OUR_PARTS)
        return (
            nullcontext()
            if is_ours
            else _blaming(self.kind, getattr(inspect.getmodule(self), "__file__", ""))
        )

    @property
    def label(self) -> str:
        """The kind, and the settings that are not its defaults."""
        return self._label_of(self.model_dump(exclude_defaults=True, exclude={"kind"}))

    def _label_of(self, own: dict[str, Any]) -> str:
        """The kind, and these settings."""
        words = ", ".join(f"{k} {v:g}" if type(v) is float else f"{k} {v}" for k, v in own.items())
        return f"{self.kind} ({words})" if words else self.kind

    @model_validator(mode="wrap")
    @classmethod
    def _pick_member(cls, values: Any, validate: Callable[[Any], Self]) -> Any:
        if cls is not cls.family or isinstance(values, cls):
            return validate(values)
        values = {"kind": values} if isinstance(values, str) else values
        kind = values.get("kind") if isinstance(values, dict) else None
        return cls._member(str(kind)).model_validate(values)

    @model_validator(mode="before")
    @classmethod
    def _own_kind(cls, values: Any) -> Any:
        """A plug-in that is built in Python goes by its import path."""
        is_named = cls.members.get(cls.model_fields["kind"].default) is cls
        if isinstance(values, dict) and not is_named and cls is not cls.family:
            return {"kind": f"{cls.__module__}.{cls.__qualname__}"} | values
        return values

    @classmethod
    def _member(cls, kind: str) -> type["Part"]:
        if kind in cls.members:
            return cls.members[kind]
        if "." not in kind:
            raise ValueError(f"unknown kind {kind!r}; use one of {', '.join(sorted(cls.members))}")
        try:
            member = pkgutil.resolve_name(kind)
        except Exception as error:  # importing runs the user's code
            raise ValueError(f"cannot import {kind}: {type(error).__name__}: {error}") from None
        if not (isinstance(member, type) and issubclass(member, cls)):
            raise ValueError(f"{kind} is not a subclass of {cls.__name__}")
        if missing := sorted(member.__abstractmethods__):
            raise ValueError(f"{kind} lacks the method {' and '.join(missing)}")
        return member


@contextmanager
def _blaming(kind: str, file: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        where = "".join(f" in {f.name} ({f.filename}, line {f.lineno})" for f in frames[-1:])
        raise UserError(f"{kind} failed{where}: {type(error).__name__}: {error}") from error
