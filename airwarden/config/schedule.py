"""The hours of the scheduled issues."""

from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import Field, TypeAdapter, ValidationError, field_validator, model_validator

from airwarden.config.section import Section

DEFAULT_ISSUE_HOUR = 8
Hour = Annotated[int, Field(ge=0, le=23)]


class IssueSchedule(Section):
    """Either key may be given, and the other follows from it.

    Attributes:
        issue_hour: The first of `issue_hours`. Models are fitted for this hour.
        issue_hours: In civil time, ascending.
    """

    issue_hour: Hour = DEFAULT_ISSUE_HOUR
    issue_hours: list[Hour] = Field(default=[DEFAULT_ISSUE_HOUR], min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _derive_missing_key(cls, values: Any) -> Any:
        if isinstance(values, dict):
            with suppress(ValidationError, ValueError):  # the field's own validation reports an invalid value
                if "issue_hours" in values:
                    return {"issue_hour": min(TypeAdapter(list[Hour]).validate_python(values["issue_hours"]))} | values
                if "issue_hour" in values:
                    return {"issue_hours": [TypeAdapter(Hour).validate_python(values["issue_hour"])]} | values
        return values

    @field_validator("issue_hours")
    @classmethod
    def _sort_hours(cls, hours: list[int]) -> list[int]:
        return sorted(set(hours))

    @model_validator(mode="after")
    def _require_agreement(self) -> Self:
        if self.issue_hour != self.issue_hours[0]:
            raise ValueError(
                f"issue_hour = {self.issue_hour} is not the first of issue_hours = {self.issue_hours}. "
                "Set only one of them"
            )
        return self

    def format_issue_hours(self) -> str:
        """Return, for example, "08:00 and 16:00"."""
        *earlier, last = (f"{hour:02}:00" for hour in self.issue_hours)
        return f"{', '.join(earlier)} and {last}" if earlier else last
