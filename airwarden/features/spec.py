"""The description of a feature. Models select and transform features by these fields, and never by their names."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass

from airwarden.domain.errors import ModelError
from airwarden.timeseries.arrays import FloatArray

# Arrays by feature name, with the auxiliary arrays below.
FeatureArrays = dict[str, FloatArray]

# Builders return these arrays beside the features. They decide which rows are valid, and are not model inputs.
BASELINE_LEVEL = "baseline_level"  # [issue, station]: the station's mean daily statistic over the last month
RECENT_NETWORK_MEAN = "recent_network_mean"  # [issue, 1]: NaN if no station has a recent reading
OUTLOOK_COVERAGE = "outlook_coverage"  # [issue, 1, step]: positive where the outlook covers the step
AUXILIARY_ARRAYS = (BASELINE_LEVEL, RECENT_NETWORK_MEAN, OUTLOOK_COVERAGE)

# A neural network reads sequences of this many steps.
SEQUENCE_LENGTH = 24
SEQUENCE_STEP_HOURS = 3


@dataclass(frozen=True)
class FeatureSpec:
    """One column of a design matrix.

    Attributes:
        group: The row of an explanation to which the feature contributes.
        detail: What distinguishes the feature within its group.
        max_lead: The last lead day at which a model that has an outlook uses the feature, or None for all leads.
        decays: In the first sub-daily regression, the value is scaled down with the time since the issue.
        is_past_weather: It describes the weather just before the issue, which a fine-grained outlook also does.
        is_core: It belongs to the small subset that the catalog's tabular models use.
        is_sequence_step: It is one of SEQUENCE_LENGTH consecutive values of a series.
        may_be_absent: Its builder omits it if the history lacks its variable. Models then use its training mean.
    """

    group: str
    detail: str
    _: KW_ONLY
    max_lead: int | None = None
    decays: bool = False
    is_past_weather: bool = False
    is_core: bool = False
    is_sequence_step: bool = False
    may_be_absent: bool = False

    @property
    def name(self) -> str:
        """The key of the feature in FeatureArrays and in stored models."""
        return f"{self.group}:{self.detail}"

    def get_values(self, features: FeatureArrays) -> FloatArray | None:
        """Return this feature's array, or None if it is absent and `may_be_absent`.

        Raises:
            ModelError: The feature is required and absent.
        """
        values = features.get(self.name)
        if values is None and not self.may_be_absent:
            raise ModelError(f"The required feature {self.name!r} was not built. Run `airwarden refit`.")
        return values


def resolve_specs(names: Iterable[str], known_specs: Iterable[FeatureSpec]) -> list[FeatureSpec]:
    """Return the spec of each of `names`.

    Raises:
        ModelError: A name has no spec among `known_specs`.
    """
    specs_by_name = {spec.name: spec for spec in known_specs}
    try:
        return [specs_by_name[name] for name in names]
    except KeyError as error:
        raise ModelError(
            f"The model uses the feature {error.args[0]!r}, which this version of Airwarden does not define. "
            "Run `airwarden refit`."
        ) from None
