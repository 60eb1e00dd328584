"""The `[[limit]]` tables: the site's own limits, for the yearly report."""

from typing import Literal, Self

from pydantic import Field, model_validator

from airwarden.config.section import Section
from airwarden.domain.variables import Pollutant


class LimitSettings(Section):
    name: str = Field(default="Own limits", min_length=1, max_length=60)  # limits of one name are one standard
    pollutant: Pollutant
    statistic: Literal["year", "mean", "max8h", "max1h", "hour"]
    threshold: float = Field(gt=0, allow_inf_nan=False)
    allowed: int = Field(default=0, ge=0)  # days, or hours for `hour`, above the threshold in a year

    @model_validator(mode="after")
    def _validate_allowed(self) -> Self:
        max_allowed = {"year": 0, "hour": 8759}.get(self.statistic, 364)
        if self.allowed > max_allowed:
            raise ValueError(f"allowed is {self.allowed}, and at most {max_allowed} for statistic {self.statistic!r}")
        return self
