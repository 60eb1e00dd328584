"""An index value as the public sees it: the category's name and color, and the number."""

from functools import cache
from typing import NamedTuple

from airwarden.domain.index_definition import IndexDefinition, get_builtin_indices
from airwarden.domain.variables import get_label
from airwarden.localization.messages import MessageCatalog

# Below this WCAG relative luminance, white text has more contrast than black.
MAX_DARK_LUMINANCE = 0.179
LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)
DISPLAY_GAMMA = 2.2
MIN_SHOWN_WORSE_PROBABILITY = 0.2


class IndexLabel(NamedTuple):
    name: str
    color: str
    text_color: str
    number_text: str  # such as "AQI 72"; empty if the index shows no number
    pollutant: str
    value: float
    rank: int
    detail: str  # the number, the pollutant and, if it is considerable, the probability of a higher category


def build_index_label(
    messages: MessageCatalog,
    definition: IndexDefinition,
    value: float,
    rank: int,
    pollutant: str,
    worse_probability: float = 0,
) -> IndexLabel | None:
    """Return None for a negative `rank`, which stands for no index."""
    if rank < 0:
        return None
    number_text = ""
    if definition.label:
        number = format_index_number(messages, definition, value)
        key = "index.number" if definition.label == "AQI" else "index.labeled_number"
        number_text = messages(key, label=messages.get_name("index_names", definition.label), number=number)
    color = definition.categories[rank].color
    name = list_category_names(messages, definition)[rank]
    detail = messages("format.comma").join(filter(None, [number_text, get_label(pollutant)]))
    if worse_probability >= MIN_SHOWN_WORSE_PROBABILITY:
        chance = messages.format_probability(worse_probability)
        detail += messages("format.semicolon") + messages("index.worse", chance=chance)
    return IndexLabel(name, color, select_text_color(color), number_text, pollutant, float(value), int(rank), detail)


def format_index_number(messages: MessageCatalog, definition: IndexDefinition, value: float) -> str:
    """A value above the definition's `max_shown` is that number with a plus sign."""
    shown_value = min(value, definition.max_shown or value)
    return messages.format_number(shown_value, f".{definition.decimals}f") + ("+" if shown_value < value else "")


def format_tier_category(messages: MessageCatalog, definition: IndexDefinition, category: str) -> str:
    """Return, for example, "High or worse", or only the name of the worst category."""
    name = get_category_name(messages, definition, category)
    is_worst = definition.find_rank(category) == len(definition.categories) - 1
    return name if is_worst else messages("index.or_worse", category=name)


def get_category_name(messages: MessageCatalog, definition: IndexDefinition, category: str) -> str:
    """Translate `category`, a name as the settings spell it."""
    rank = definition.find_rank(category)
    return category if rank is None else list_category_names(messages, definition)[rank]


def get_index_title(messages: MessageCatalog, definition: IndexDefinition) -> str:
    return messages.get_name("index_names", definition.title)


def list_category_names(messages: MessageCatalog, definition: IndexDefinition) -> list[str]:
    """The wording has a list for each built-in index. A custom index is translated by name, under `[categories]`."""
    keys = [f"index.{name}" for name, builtin in get_builtin_indices().items() if builtin is definition]
    if keys:
        return messages.messages[keys[0]]
    return [messages.get_name("categories", category.name) for category in definition.categories]


@cache
def select_text_color(background: str) -> str:
    channels = bytes.fromhex(background.removeprefix("#"))
    weighted = zip(LUMINANCE_WEIGHTS, channels, strict=True)
    luminance = sum(weight * (channel / 255) ** DISPLAY_GAMMA for weight, channel in weighted)
    return "#fff" if luminance < MAX_DARK_LUMINANCE else "#000"
