"""What the expert and the public edition say, in HTML and in plain text."""

import re
from dataclasses import replace

import pandas as pd
import pytest

from airwarden.alerting.subscriptions import Audience, Subscription
from airwarden.domain.index_definition import get_builtin_indices
from airwarden.localization.messages import get_default_catalog
from airwarden.localization.theme import Theme
from reports.bulletin.pages import render_pages
from reports.bulletin.view import build_bulletin_view
from reports.bulletin.week import build_legend
from reports.translation import select_public_edition
from tests.reports.bulletin.scenarios import (
    AIRPORT,
    CENTRE,
    EDITIONS,
    PM25_TIERS,
    add_note,
    add_observed_alert,
    add_usual_condition,
    extract_texts,
    render_edition,
    replicate_network,
    set_values,
    update_issue,
)

MESSAGES = get_default_catalog()
CLEAR_SENTENCE = "No alert is expected today or tomorrow."


def build_view(data, edition="expert"):
    return build_bulletin_view(replace(data, edition=edition))


def normalize_spaces(text):
    return " ".join(text.split())


@pytest.mark.parametrize("edition", EDITIONS)
def test_each_day_has_its_own_locations_and_the_table_marks_the_same_ones(clean_data, edition):
    data = set_values(clean_data, (0, 200, AIRPORT), (1, 200, CENTRE))
    for text in extract_texts(render_edition(data, edition)):
        today, tomorrow = re.search("Today: (.*?) Tomorrow: (.*?) (?i:What to do)", text).groups()
        assert ("Airport" in today, "Centre" in today) == (True, False)
        assert ("Airport" in tomorrow, "Centre" in tomorrow) == (False, True)
    marked_days = {
        row.label: [index for index, day in enumerate(row.days) if day.has_alert]
        for row in build_view(data, edition).week.rows
    }
    assert marked_days == {"Airport": [0], "Centre": [1]}


def test_strip_follows_a_station_whose_override_leaves_its_area_median_clean(clean_data):
    areas = {"Town": AIRPORT + CENTRE}
    data = replace(clean_data, station_metadata=replace(clean_data.station_metadata, areas=areas))
    view = build_view(set_values(data, (1, 200, ["School"])))
    assert view.summary.days[0].location.text == view.week.strip.label == view.week.rows[0].label == "School"
    assert view.week.strip.days[1].category.name == "Extremely poor"
    assert view.outlook.network.days[1].category.rank < 2


def test_value_reasons_chart_and_strip_are_the_worst_areas_when_every_area_has_the_alert(clean_data):
    view = build_view(set_values(clean_data, (0, 109, AIRPORT), (0, 184, CENTRE)))
    assert "median station of Centre, the 24-hour mean is forecast at 184" in view.headline.details[0]
    assert (view.explanations[0].bars[-1].amount, view.week.strip.label) == ("184", "Centre")
    assert view.charts[0].heading.endswith("Centre")
    assert view.summary.days[0].location.text == "Centre and Airport"


@pytest.mark.parametrize(
    ("edition", "expected_subject"),
    [
        (
            "expert",
            "Town, new: PM2.5 very likely above 75 µg/m³ on Fri 12 Dec, at all 4 stations; "
            "PM2.5 possibly above 75 µg/m³ tomorrow",
        ),
        (
            "public",
            "Town, new: Fine particle (PM2.5) alert for Fri 12 Dec (level 5 of 5) – Centre and Airport; "
            "Fine particle (PM2.5) alert for tomorrow",
        ),
    ],
)
def test_very_likely_later_day_leads_and_the_possible_alert_for_tomorrow_stays(clean_data, edition, expected_subject):
    view = build_view(set_values(clean_data, (1, 75, ["Park"]), (2, 150, [])), edition)
    assert view.headline.subject == expected_subject
    assert view.summary.second_alert.days[0].heading.startswith("Tomorrow: possible")
    assert CLEAR_SENTENCE not in view.summary.remarks
    assert view.explanations[0].bars[-1].amount == "150"


def test_details_are_tomorrows_when_today_is_only_possible(clean_data):
    view = build_view(set_values(clean_data, (0, 75, ["Park"]), (1, 150, CENTRE)))
    assert re.match(r"9\d% chance on Thu 11 Dec, .* forecast at 150", normalize_spaces(view.headline.details[0]))


@pytest.mark.parametrize(
    ("change_data", "is_clear"),
    [
        (lambda data: data, True),
        (lambda data: set_values(data, (0, 20, ["Park"])), False),
        (lambda data: add_observed_alert(data, 2, ["Park"]), False),
        (lambda data: add_note(data, "Smoke until noon."), False),
        (lambda data: update_issue(data, unavailable_stations={"pm25": CENTRE}), False),
    ],
    ids=["clear", "forecast alert", "observed alert", "note", "missing data"],
)
def test_later_alert_says_that_today_and_tomorrow_are_clear_only_if_they_are(clean_data, change_data, is_clear):
    summary = build_view(change_data(set_values(clean_data, (3, 150, [])))).summary
    assert normalize_spaces(summary.title).startswith("PM2.5 very likely above 75 µg/m³ on Sat 13 Dec")
    assert (CLEAR_SENTENCE in summary.remarks) == is_clear


def test_advice_for_now_precedes_the_advice_for_a_later_day(clean_data):
    summary = build_view(set_values(clean_data, (0, 45, []), (3, 150, []))).summary
    assert [(normalize_spaces(title), text) for title, text in summary.advice_rows] == [
        ("What to do now", MESSAGES("advice.level_3")),
        ("What to do on Sat 13 Dec", MESSAGES("advice.level_5")),
    ]


@pytest.mark.parametrize("edition", EDITIONS)
def test_observed_alert_above_the_forecast_leads_with_its_advice(clean_data, edition):
    summary = build_view(add_observed_alert(set_values(clean_data, (0, 30, [])), 5, ["Park"]), edition).summary
    assert (summary.alerts[0].tier.level, summary.days[0].heading) == (5, "Now: measured")
    assert summary.advice == MESSAGES("advice.level_5")
    assert summary.second_alert.tier == PM25_TIERS[2]


def test_advice_without_an_alert_is_no_all_clear_in_polluted_air_or_without_data(clean_data):
    assert build_view(clean_data).summary.advice == MESSAGES("advice.none")

    partial_data = update_issue(clean_data, unavailable_stations={"pm25": CENTRE})
    assert build_view(partial_data).summary.advice == MESSAGES("advice.unknown")

    subscription = Subscription(tiers=frozenset([("pm25", PM25_TIERS[5].name)]))
    audience = Audience("Hospitals", subscriptions=(subscription,), lowest_tier=PM25_TIERS[5].name)
    summary = build_view(set_values(clean_data, (0, 60, [])).filter_for_audience(audience), "public").summary
    assert summary.title == "No alert of level 5 or higher is expected in the next 8 days"
    assert summary.advice == MESSAGES("advice.level_4")


@pytest.mark.parametrize("edition", EDITIONS)
def test_note_heads_a_bulletin_without_an_alert(clean_data, edition):
    for text in extract_texts(render_edition(add_note(clean_data, "Smoke over the centre."), edition)):
        assert text.index("Smoke over the centre.") < text.index("No alert is expected")
        assert MESSAGES("advice.none") not in text
        assert ("An internal reason" in text) == (edition == "expert")


def test_tables_have_only_the_index_colors_and_one_line_per_cell(clean_data):
    page = render_edition(set_values(clean_data, (0, 30, []), (1, 60, []), (2, 150, [])), "expert")["bulletin.html"]
    tables = page.decode().partition('id="strip"')[2].partition(">Why<")[0]
    index_colors = {category.color for category in get_builtin_indices()["eu"].categories}
    cell_colors = set(re.findall('bgcolor="(#[0-9a-f]{6})"', tables))
    assert len(cell_colors & index_colors) > 2
    assert cell_colors - index_colors == {"#f3f5f7"}
    value_cells = re.findall('<tr bgcolor="#f3f5f7" style=.*?<td>(.*?)</td>', tables)
    assert len(value_cells) == 8 + 4
    assert not any("<br>" in cell for cell in value_cells)


@pytest.mark.parametrize(
    ("index", "statistic", "expected_name", "expected_detail"),
    [
        ("eu", "max1h", "Poor", "PM2.5, highest hour: {value:.0f} µg/m³"),
        ("us", "mean", "Unhealthy for sensitive groups", "AQI 124 · PM2.5, 24-hour mean: {value:.0f} µg/m³"),
    ],
)
def test_category_is_shown_with_the_statistic_that_sets_it(
    clean_data, index, statistic, expected_name, expected_detail
):
    """A mean of 45 µg/m³ would be Moderate in the European index, which takes the highest hour."""
    data = set_values(clean_data, (1, 45, []))
    bulletin = data.settings.bulletin.model_copy(update={"index": index})
    data = replace(data, settings=type(data.settings)(**data.issue.settings | {"bulletin": bulletin}))
    value = data.tables.daily.query("lead_day == 1 and statistic == @statistic")["value"].median()
    for text in extract_texts(render_edition(data, "expert")):
        assert re.search(rf"Thu 11 Dec:? {expected_name} \(?{re.escape(expected_detail.format(value=value))}", text)


@pytest.mark.parametrize(
    ("index", "expected_numbers"),
    [
        ("us", "0–50 51–100 101–150 151–200 201–300 301+"),
        ("eu", "1 2 3 4 5 6"),
        ("uk", "1–3 4–6 7–9 10+"),
        ("canada", "1–3 4–6 7–10 10+"),
    ],
)
def test_build_legend_gives_the_published_bands(index, expected_numbers):
    assert " ".join(entry.numbers for entry in build_legend(MESSAGES, get_builtin_indices()[index])) == expected_numbers


def test_strip_of_sixteen_days_wraps_after_eight(clean_data):
    def append_week(table):
        return pd.concat([table, table.assign(day=table["day"] + pd.Timedelta(days=8))]) if "day" in table else table

    tables = clean_data.tables.map_tables(append_week)
    page = render_edition(replace(clean_data, tables=tables, unfiltered_daily=tables.daily), "expert")["bulletin.html"]
    strips = re.findall("<table.*?</table>", page.decode().partition('id="strip"')[2], re.DOTALL)[:2]
    day_numbers = [re.findall(r"<br>(\d+)</th>", strip) for strip in strips]
    assert day_numbers == [list(map(str, range(10, 18))), list(map(str, range(18, 26)))]


def test_public_edition_has_no_technical_term_chart_or_attachment(clean_data):
    data = add_observed_alert(set_values(clean_data, (0, 200, CENTRE), (0, 30, AIRPORT)), 2, ["Runway"])
    data = update_issue(data, out_of_range_stations={"pm25": ["Park"]}, unavailable_stations={"pm25": ["Terminal"]})
    files = render_edition(data, "public")
    assert set(files) == {"bulletin.html", "bulletin.txt"}
    for text in (*extract_texts(files), files["bulletin.txt"].decode().partition("\n")[0]):
        assert not re.search("(?i)µg|SHAP|median|range|model|WHO interim|climatology|mean\\b|tier|skill", text)
    assert all(MESSAGES("public.missing") in text for text in extract_texts(files))


def test_public_view_that_shares_results_equals_one_built_alone(clean_data):
    data = add_note(add_observed_alert(set_values(clean_data, (1, 200, CENTRE)), 2, ["Runway"]), "Smoke.")
    expert_view = build_bulletin_view(data)
    public_view = build_bulletin_view(select_public_edition(data))
    assert public_view.outlook is expert_view.outlook
    assert public_view == build_view(data, "public") != expert_view


def test_public_edition_lists_each_area_under_its_highest_level_with_that_advice(clean_data):
    data = set_values(clean_data, (0, 200, ["Park"]), (0, 30, ["School", "Runway"]))
    view = build_view(data, "public")
    assert [(group.level, group.advice, group.alerts[0].names) for group in view.alert_groups] == [
        (5, MESSAGES("advice.level_5"), ["Centre"]),
        (2, MESSAGES("advice.level_2"), ["Airport"]),
    ]
    assert view.summary.remarks == [MESSAGES("summary.elsewhere")]


def test_public_edition_gives_an_area_no_milder_advice_for_a_lower_alert_of_the_same_day(clean_data):
    data = add_observed_alert(set_values(clean_data, (0, 200, CENTRE)), 1, ["Park", "Runway"])
    groups = build_view(data, "public").alert_groups
    assert [(group.level, group.alerts[0].names) for group in groups] == [(5, ["Centre"]), (1, ["Airport"])]


def test_area_shows_its_alerted_station_on_that_day_and_its_median_on_the_others(clean_data):
    areas = {"Airport": ["Runway"], "Centre": ["Terminal", *CENTRE]}
    data = replace(clean_data, station_metadata=replace(clean_data.station_metadata, areas=areas))
    data = set_values(data, (1, 200, ["School"]))
    view = build_view(data)
    centre = view.week.rows[0]
    assert (centre.label, view.outlook.areas[0].days[1].category.name) == ("Centre", "Good")
    assert [(day.category.name, day.alert_level) for day in centre.days[:3]] == [
        ("Good", 0),
        ("Extremely poor", 5),
        ("Good", 0),
    ]
    assert all(MESSAGES("outlook.area_mark") in text for text in extract_texts(render_edition(data, "public")))


def test_station_table_descends_on_its_own_day_and_names_the_area_of_a_code(clean_data):
    data = set_values(clean_data, (0, 75, ["Park"]), (1, 200, ["School"]), (1, 60, ["Runway"]), (1, 30, ["Terminal"]))
    data = replicate_network(data, 1, prefix="1234")
    table = extract_texts(render_edition(data, "expert"))[0].partition("By station, Thu 11 Dec")[2].partition("Why")[0]
    assert re.findall(r"1234 (\w+) 0 \(1234 (\w+) 0\)", table) == [
        ("Centre", "School"),
        ("Airport", "Runway"),
        ("Airport", "Terminal"),
        ("Centre", "Park"),
    ]


def test_areas_are_named_in_the_order_of_their_stations(clean_data):
    data = add_observed_alert(clean_data, 5, ["Park", "Runway"])
    assert build_view(data).summary.days[0].location.text == "Park and Runway (Centre and Airport)"


def test_one_hour_is_singular():
    assert [MESSAGES.format_duration(hours) for hours in (1, 2)] == ["1 hour", "2 hours"]


def test_unreported_higher_tier_does_not_hide_a_cell_s_alert(clean_data):
    data = set_values(clean_data, (3, 45, []))
    tiers = data.tables.tiers
    tiers["news"] &= tiers["tier"] == PM25_TIERS[1].name
    assert build_view(data).outlook.stations["Park"].days[3].cells["pm25"].alert_level == 1


@pytest.mark.parametrize("lead_day", [0, 3])
def test_alert_does_not_replace_the_stronger_advice_of_a_usual_condition(clean_data, lead_day):
    data = add_usual_condition(set_values(clean_data, (lead_day, 20, [])), "pm10", 3, CENTRE)
    view = build_view(data, "public")
    assert view.summary.advice_rows[0].text == MESSAGES("advice.level_3")
    assert {name: group.advice for group in view.alert_groups for name in group.alerts[0].names} == {
        "Airport": MESSAGES("advice.level_1"),
        "Centre": MESSAGES("advice.level_1" if lead_day else "advice.level_3"),
    }


def test_public_edition_names_the_areas_with_missing_data(clean_data):
    [notice, *_] = build_view(update_issue(clean_data, unavailable_stations={"pm25": ["Park"]}), "public").notices
    assert notice.endswith("could be missed. Affected: Centre.")


@pytest.mark.parametrize(("link", "expected_count"), [("https://example.org/", 5), (None, 40)])
def test_public_edition_leaves_a_long_list_of_areas_to_the_site_if_it_has_a_link(clean_data, link, expected_count):
    data = replicate_network(set_values(clean_data, (0, 200, CENTRE)), 40)
    files = render_pages(replace(data, edition="public"), link)
    for text in extract_texts(files):
        alerts = re.split("(?i)All alerts", text)[1]
        assert alerts.count("Centre") == expected_count
        assert ("35 more" in alerts and "Full list" in alerts) == bool(link)
    assert (b'href="https://example.org/#alerts"' in files["bulletin.html"]) == bool(link)


@pytest.mark.parametrize("edition", EDITIONS)
def test_site_style_sheet_and_released_wording_keys_apply(clean_data, edition):
    wording = b'advice.level_5 = "Stay in."\noutlook.title = "Days ahead"\nheadline.new = "fresh"'
    theme = Theme({"style.css": b".l5{background:#123456}", "wording.toml": wording})
    files = render_edition(replace(set_values(clean_data, (0, 200, [])), theme=theme), edition)
    assert b"#123456" in files["bulletin.html"]
    assert all(phrase in extract_texts(files)[0] for phrase in ("Stay in.", "Days ahead", "FRESH"))
