"""Variables, units, time, standards, alert tiers, indices, errors and the value objects that all layers share."""
