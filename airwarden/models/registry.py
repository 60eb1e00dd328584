"""The registry of model names. A model's module is imported only when the model is named."""

from pkgutil import resolve_name

from airwarden.domain.errors import MissingDependencyError, NotFoundError
from airwarden.features.model_inputs import ModelInputs
from airwarden.models.members import ENSEMBLE_NAME, PAST_ONLY_SUFFIX, MemberSpec, MemberWeatherMode
from airwarden.models.protocol import HasOptionalDependency, Model

MODEL_CLASS_PATHS = {
    "xgboost": "airwarden.models.xgboost_model:XGBoostModel",
    "chemistry": "airwarden.models.chemistry:ChemistryModel",
    "persistence": "airwarden.models.baselines:Persistence",
    "seasonal-naive": "airwarden.models.baselines:SeasonalNaive",
    "climatology": "airwarden.models.baselines:Climatology",
    "prophet": "airwarden.catalog.prophet:Prophet",
    "sarimax": "airwarden.catalog.sarimax:Sarimax",
    "neuralprophet": "airwarden.catalog.neuralprophet:NeuralProphet",
    "arima": "airwarden.catalog.sarimax:Arima",
    "narmax": "airwarden.catalog.narmax:Narmax",
}
# A dict with a model class for each scikit-learn estimator. MODEL_CLASS_PATHS takes precedence over it.
TABULAR_MODELS_PATH = "airwarden.catalog.tabular:TABULAR_MODELS"

FALLBACK_MODEL = "climatology"
# These forecasters combine several models. Each later model is blended into the first by its recent errors.
BLENDED_MODELS = {"default": ("xgboost",), ENSEMBLE_NAME: ("xgboost", "kernel-ridge", "ann")}


def get_model_class(model_name: str) -> type[Model]:
    """Import and return a model's class, or raise NotFoundError."""
    if model_name in MODEL_CLASS_PATHS:
        return resolve_name(MODEL_CLASS_PATHS[model_name])
    tabular_models = resolve_name(TABULAR_MODELS_PATH)
    if model_name not in tabular_models:
        raise NotFoundError(f"There is no model {model_name!r}. `airwarden models` lists them.")
    return tabular_models[model_name]


def list_model_names() -> list[str]:
    """Return every name that `get_model_class` accepts."""
    return list(MODEL_CLASS_PATHS | resolve_name(TABULAR_MODELS_PATH))


def list_model_summaries() -> dict[str, str]:
    """Return a one-line description for each value of the `model` setting."""
    ensemble_models = ", ".join(BLENDED_MODELS[ENSEMBLE_NAME])
    summaries = {
        "default": "xgboost, and a chemistry forecast where there is one",
        ENSEMBLE_NAME: f"{ensemble_models} and a chemistry forecast, weighted by their recent errors",
    }
    for name in list_model_names():
        summaries[name] = str(get_model_class(name).__doc__).splitlines()[0].removesuffix(".")
    return summaries


def get_member_spec(member_name: str) -> MemberSpec:
    """Return the spec of a stored member name, or raise NotFoundError."""
    model_name = member_name.removesuffix(PAST_ONLY_SUFFIX)
    model_class = get_model_class(model_name)
    if model_name != member_name:
        return MemberSpec.for_model(model_name, "past-only", model_class.is_reference)
    weather_mode: MemberWeatherMode = "forecast" if model_class.supports_weather else "unused"
    return MemberSpec.for_model(model_name, weather_mode, model_class.is_reference)


def build_members(
    model_name: str, has_weather_forecast: bool = False, has_chemistry_forecast: bool = False
) -> list[MemberSpec]:
    """Return the members for a value of the `model` setting, in blending order, starting with FALLBACK_MODEL."""
    members = [get_member_spec(FALLBACK_MODEL)]
    if model_name in BLENDED_MODELS:
        members += _build_weather_members(BLENDED_MODELS[model_name], has_weather_forecast)
        return [*members, get_member_spec("chemistry")]

    model_class = get_model_class(model_name)
    if model_class.supports_weather:
        # An optional class attribute: an hourly model can use a chemistry forecast as its only regressor.
        uses_chemistry = has_chemistry_forecast and getattr(model_class, "uses_chemistry_forecast", False)
        members += _build_weather_members((model_name,), has_weather_forecast or uses_chemistry)
    elif model_name != FALLBACK_MODEL:
        members.append(get_member_spec(model_name))
    return members


def is_baseline_model(model_name: str) -> bool:
    """A baseline that is requested by name keeps its definition. Climatology as a fallback does not."""
    return all(member.is_reference for member in build_members(model_name))


def select_members(model_name: str, history: ModelInputs, pollutant: str, cutoff: int) -> list[MemberSpec]:
    """Return `build_members` for the forecasts that `history` has at `cutoff`."""
    has_weather_forecast = bool(history.weather.list_outlook_variables(cutoff))
    return build_members(model_name, has_weather_forecast, history.weather.has_chemistry_forecast(pollutant))


def find_missing_dependency(model_name: str) -> str | None:
    """Return what must be installed before the model can run, and how, or None."""
    for member in build_members(model_name):
        model_class = get_model_class(member.model)
        if isinstance(model_class, HasOptionalDependency) and (dependency := model_class.find_missing_dependency()):
            return dependency
    return None


def require_dependencies(model_name: str) -> None:
    if dependency := find_missing_dependency(model_name):
        raise MissingDependencyError(f"{model_name} needs {dependency}.")


def _build_weather_members(model_names: tuple[str, ...], has_outlook: bool) -> list[MemberSpec]:
    members = [get_member_spec(name + PAST_ONLY_SUFFIX) for name in model_names]
    if has_outlook:
        members += [get_member_spec(name) for name in model_names]
    return members
