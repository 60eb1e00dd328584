"""The alert tiers that the `[alerts]` section selects and defines."""

from airwarden.config.publishing import AlertSettings, CustomTier
from airwarden.domain.standards import WHO
from airwarden.domain.tiers import STANDARDS, Tier


def build_site_tiers(alerts: AlertSettings) -> list[Tier]:
    """Return the site's tiers, lowest first. A custom tier replaces a standard one of the same name and pollutant."""
    standard_tiers = [tier for name in alerts.standards for tier in STANDARDS[name]]
    custom_tiers = [_build_custom_tier(custom_tier) for custom_tier in alerts.tier]
    tiers_by_key = {(tier.pollutant, tier.name.lower()): tier for tier in standard_tiers + custom_tiers}
    return sorted(tiers_by_key.values(), key=lambda tier: tier.rank)


def _build_custom_tier(custom: CustomTier) -> Tier:
    """The default level is that of the highest standard tier that the custom tier reaches."""
    statistic = custom.statistic or WHO[custom.pollutant].statistic
    reached_levels = [
        tier.level
        for tiers in STANDARDS.values()
        for tier in tiers
        if (tier.pollutant, tier.statistic) == (custom.pollutant, statistic)
        and tier.threshold <= custom.threshold
        and tier.days <= custom.days
    ]
    level = custom.level or max(reached_levels, default=1)
    name = " ".join(custom.name.split())
    rule = custom.build_area_rule()
    return Tier(
        custom.pollutant, name, statistic, custom.threshold, level, custom.days, custom.advice, rule, custom.category
    )
