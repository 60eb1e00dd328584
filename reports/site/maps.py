"""A map in one language: its markers, its shading, and the caption that says how far to trust it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from airwarden.domain.station_metadata import StationMetadata
from airwarden.domain.variables import get_label
from airwarden.localization.messages import MessageCatalog
from reports.area_phrases import get_locality_names
from reports.index_labels import IndexLabel
from reports.site.base_map import BaseMap
from reports.site.markers import MarkerLayer, MarkerLayout
from reports.site.shading import Shading


@dataclass(frozen=True)
class StationMap:
    """`shading` is None on a map that never has any."""

    base: BaseMap
    layers: list[MarkerLayer]
    shading: Shading | None = None

    def format_caption(self, messages: MessageCatalog) -> list[str]:
        sentences = [messages("map.stations")]
        if self.shading:
            sentences += _describe_shading(messages, self.shading)
        if self.base.omitted_stations:
            sentences.append(messages("map.omitted", stations=messages.format_list(self.base.omitted_stations)))
        return sentences


def create_marker_layout(base_map: BaseMap, stations: Iterable[str], metadata: StationMetadata) -> MarkerLayout:
    localities = get_locality_names(metadata.areas)
    return MarkerLayout(base_map, {station: localities.get(station, station) for station in stations})


def build_station_map(
    layout: MarkerLayout, categories: Mapping[str, IndexLabel | None], shading: Shading | None = None
) -> StationMap:
    """The stations with the highest of `categories` are drawn on top, and are named first."""
    values = {station: category.value if category else -1 for station, category in categories.items()}
    return StationMap(layout.base_map, layout.build_layers(sorted(values, key=lambda name: -values[name])), shading)


def _describe_shading(messages: MessageCatalog, shading: Shading) -> list[str]:
    if not (error := shading.error):
        return [messages("map.too_sparse")]
    error_sentence = messages(
        "map.error",
        count=error.station_count,
        share=messages("format.percent", number=int(100 * error.same_category_fraction + 1e-9)),
        pollutant=get_label(error.pollutant),
        statistic=messages(f"statistic.{error.statistic}"),
        error=messages.format_concentration(error.mean_absolute_error, error.pollutant, with_unit=True),
    )
    return [messages("map.shading" if shading.paths else "map.too_uneven"), error_sentence]
