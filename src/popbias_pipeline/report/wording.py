"""What a page takes from the settings to explain itself, and its nouns for pages and carts."""

import re
from typing import NamedTuple, TypeVar

from popbias_pipeline.data.cut import Task
from popbias_pipeline.data.popularity import GroupSettings
from popbias_pipeline.io.formats.settings import DataSettings
from popbias_pipeline.report.sentences import Sentence

Text = TypeVar("Text", bound=str)
ASKERS = {"user": "user", "together": "page view", "cart": "cart"}


class Wording(NamedTuple):
    """Our sentences are written of users. `say` turns one into a sentence of pages or carts."""

    split: str = "test"
    cuts: tuple[float, float] = (0.5, 0.75)  # the shares of training rows where head and mid end
    group: str = "group"  # the name of the column of suppliers or categories
    task: Task = "user"

    @classmethod
    def of(
        cls, data: DataSettings, groups: GroupSettings, task: Task, split: str = "test"
    ) -> "Wording":
        """From the settings of a run or an audit."""
        column = data.of_file("item_file").columns.group
        group = column if isinstance(column, str) else "group"
        return cls(split, (groups.head, groups.mid), group, task)

    @property
    def asker(self) -> str:
        """What a list is for."""
        return ASKERS[self.task]

    def say(self, text: Text) -> Text:
        """For our own words alone: a title or an id must never pass through this."""
        if self.task == "user":
            return text
        nouns = {
            r"number of users who chose (it|an item)": r"number of orders that held \1",
            "training users": "training orders",
            r"\bbuyers": "orders",
            r"(test|its own|as many|number of) users": rf"\1 {self.asker}s",
            ", who score": ", which score",
            "users for whom": f"{self.asker}s for which",
            r"(their|its) user's list": rf"\1 {self.asker}'s list",
            r"\buser(?=s?\b)": "shopper",
            r"\bUser(?=s?\b)": "Shopper",
        }
        words = str(text)
        for pattern, noun in nouns.items():
            words = re.sub(pattern, noun, words)
        return type(text)(words.replace(f"test {self.asker}", self.asker))

    def said(self, sentences: list[Sentence]) -> list[Sentence]:
        """The same for sentences whose subjects may be names."""
        return [Sentence(subject, self.say(rest)) for subject, rest in sentences]
