"""The message catalog: the bulletin's sentences and number formats, which an agency can override in wording.toml."""

import math
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from typing import Any

from airwarden.domain.index_definition import get_builtin_indices
from airwarden.domain.tiers import Tier
from airwarden.domain.windows import HOURS_PER_DAY
from airwarden.localization.phrases import FORM_SEPARATOR, Phrase, format_template, inflect_names, render_value

# The tables of the wording whose keys are names from the settings or the data. Their entries have no placeholders.
NAME_TABLES = ("tiers", "tier_advice", "categories", "index_names", "variables", "events")
# A longer duration is formatted in days.
MAX_DURATION_HOURS = 72
# No forecast is certain, so 0% and 100% are never shown.
MIN_DISPLAYED_PROBABILITY = 0.01
MAX_DISPLAYED_PROBABILITY = 0.99
# A concentration that rounds to less than 10 has one decimal.
SINGLE_DECIMAL_LIMIT = 9.95
NO_BREAK_SPACE = "\xa0"

# For the phrases that every row of a table repeats. A catalog is immutable, and is hashed by identity.
cache_phrases = lru_cache(8192)


@dataclass(frozen=True, eq=False)
class MessageCatalog:
    """Calling the catalog with a key formats that message: `catalog("format.hours", count=3)`.

    Pass one message to another unchanged: it is a Phrase, which the outer message can inflect.
    """

    messages: dict[str, Any]  # a format string or a list of strings, by dotted key

    def __call__(self, key: str, /, **values: object) -> str:
        return self._format_message(key, values) if values else self._format_constant(key)

    @property
    def language(self) -> str:
        return self.messages["language"]

    def translate_phrase(self, text: str) -> str:
        """Return a message of another catalog in this one's language. A plain `str` is returned unchanged."""
        return render_value(self, text)

    def format_item(self, key: str, index: int, /, **values: object) -> str:
        """Format one string of the list under `key`."""
        return Phrase(
            self, lambda catalog, form: format_template(catalog, catalog._get_entry(key, form)[index], values, form)
        )

    def get_advice(self, tier: Tier) -> str:
        return self.messages.get(f"tier_advice.{tier.name}") or tier.advice or self(f"advice.level_{tier.level}")

    def get_tier_name(self, name: str) -> str:
        return self.get_name("tiers", name)

    def get_name(self, table: str, name: str, default: str | None = None) -> str:
        """Return the wording's entry for `name` in one of the NAME_TABLES or, without one, `default` or `name`."""

        def render_name(catalog: MessageCatalog, form: str) -> str:
            text = catalog.messages.get(f"{table}.{name}", default or name)
            return catalog.messages.get(f"{table}.{name}{FORM_SEPARATOR}{form}") or render_value(catalog, text, form)

        return Phrase(self, render_name)

    def get_unit(self, pollutant: str) -> str:
        return self("format.milligrams" if pollutant == "co" else "format.micrograms")

    def format_list(self, names: Iterable[str], max_count: int = 6) -> str:
        """Join `names`. If there are more than `max_count`, the last item is the count of those omitted."""
        items = list(names)
        shown_items = items.copy()
        if len(items) > max_count:
            shown_items[max_count - 1 :] = [self("format.more", count=len(items) - max_count + 1)]
        has_phrases = any(isinstance(item, Phrase) for item in items)

        def render_list(catalog: MessageCatalog, form: str) -> str:
            # A list of plain names is inflected as a whole: "at stations A and B".
            texts = [
                render_value(catalog, item, form) if has_phrases or isinstance(item, Phrase) else item
                for item in shown_items
            ]
            text = "".join(texts)
            if len(texts) > 1:
                text = catalog("format.and", some=catalog.join_items(texts[:-1]), last=texts[-1])
            return text if has_phrases else inflect_names(catalog, text, len(items), form)

        return Phrase(self, render_list)

    def join_items(self, items: Iterable[str]) -> str:
        """Join with the language's list separator, and no conjunction."""
        return self("format.separator").join(items)

    def format_weekday(self, day: date) -> str:
        return self._format_weekday(day.weekday())

    def format_day(self, day: date) -> str:
        # A datetime is no cache key, because equal instants can fall on different days.
        return self._format_date(date(day.year, day.month, day.day))

    @cache_phrases
    def _format_date(self, day: date) -> str:
        month = self.format_item("format.months", day.month - 1)
        text = self("format.day", weekday=self.format_weekday(day), day=day.day, month=month)

        def render_day(catalog: MessageCatalog, form: str) -> str:
            # Another form can be too long for one line, so it sets its own no-break spaces.
            return (
                render_value(catalog, text, form)
                if form
                else catalog.translate_phrase(text).replace(" ", NO_BREAK_SPACE)
            )

        return Phrase(self, render_day)

    def format_time(self, time: datetime) -> str:
        return self("format.time", day=self.format_day(time), year=time.year, clock=f"{time:%H:%M}")

    def format_duration(self, hours: int) -> str:
        if hours < MAX_DURATION_HOURS:
            return self("format.hours", count=hours)
        return self("format.days", count=hours // HOURS_PER_DAY)

    def format_probability(self, probability: float) -> str:
        clipped = min(max(probability, MIN_DISPLAYED_PROBABILITY), MAX_DISPLAYED_PROBABILITY)
        return self._format_percent(round(100 * clipped))

    def format_number(self, value: float, format_spec: str) -> str:
        """Format `value` with the catalog's separators. NaN is a dash."""
        if math.isnan(value):
            return "–"
        return f"{value:z,{format_spec}}".translate(self._number_symbols)

    def format_concentration(self, value: float, pollutant: str, with_unit: bool = False) -> str:
        """Format `value`, which is in µg/m³, in the pollutant's display unit."""
        display_value = value / get_display_divisor(pollutant)
        text = self.format_number(display_value, f".{get_decimal_count(display_value)}f")
        return self._append_unit(text, pollutant) if with_unit else text

    def format_threshold(self, threshold: float, pollutant: str, with_unit: bool = False) -> str:
        """Like `format_concentration`, but without rounding."""
        text = self.format_number(threshold / get_display_divisor(pollutant), "g")
        return self._append_unit(text, pollutant) if with_unit else text

    def _format_message(self, key: str, values: dict[str, object]) -> str:
        return Phrase(self, lambda catalog, form: format_template(catalog, catalog._get_entry(key, form), values, form))

    @cache_phrases
    def _format_constant(self, key: str) -> str:
        return self._format_message(key, {})

    @cache_phrases
    def _format_weekday(self, weekday: int) -> str:
        return self.format_item("format.weekdays", weekday)

    @cache_phrases
    def _format_percent(self, number: int) -> str:
        return self("format.percent", number=number)

    @cached_property
    def _number_symbols(self) -> dict[int, str]:
        return str.maketrans({",": self.messages["format.thousands"], ".": self.messages["format.decimal"], "-": "−"})

    def _append_unit(self, text: str, pollutant: str) -> str:
        return text + NO_BREAK_SPACE + self.get_unit(pollutant)

    def _get_entry(self, key: str, form: str) -> Any:
        """Return the entry for `form` if the wording has it, else the base entry."""
        if form and (form_key := key + FORM_SEPARATOR + form) in self.messages:
            return self.messages[form_key]
        return self.messages[key]


def get_display_divisor(pollutant: str) -> int:
    """CO is stored in µg/m³ like every pollutant, and displayed in mg/m³."""
    return 1000 if pollutant == "co" else 1


def get_decimal_count(display_value: float) -> int:
    return 1 if abs(display_value) < SINGLE_DECIMAL_LIMIT else 0


@cache
def get_default_catalog() -> MessageCatalog:
    """Return the built-in English wording."""
    text = (files("airwarden.localization") / "wording.toml").read_text("utf-8")
    category_names = {
        f"index.{name}": [category.name for category in definition.categories]
        for name, definition in get_builtin_indices().items()
    }
    return MessageCatalog(parse_wording(text) | category_names)


def parse_wording(text: str) -> dict[str, Any]:
    """Return the entries of a wording file by dotted key."""
    return dict(_flatten_table(tomllib.loads(text)))


def _flatten_table(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten_table(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
