"""The base of the tables in `airwarden.toml`."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

Url = Annotated[str, Field(pattern=r"^https?://\S+$")]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @field_validator("*", mode="before")
    @classmethod
    def _match_choices(cls, value: Any, info: ValidationInfo) -> Any:
        choices = list(_iterate_choices(cls.model_fields[str(info.field_name)].annotation))
        if isinstance(value, list):
            return [match_choice(item, choices) for item in value]
        return match_choice(value, choices)


def match_choice(value: Any, choices: Iterable[Any]) -> Any:
    """Return the choice that the text `value` spells in any letter case, or else `value`."""
    if not isinstance(value, str):
        return value
    return next((choice for choice in choices if str(choice).lower() == value.lower()), value)


def _iterate_choices(annotation: Any) -> Iterator[Any]:
    """Yield the values of each Literal in `annotation`."""
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for argument in get_args(annotation):
            yield from _iterate_choices(argument)
