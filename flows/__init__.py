"""Prefect flows: the order of the tasks, and what happens when one fails."""

import os

from airwarden.domain.garbage_collection import configure_garbage_collection

# Prefect reads these when it is imported, and its telemetry is on by default.
os.environ.update(
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
)
# A deployment's process has no other entry point of ours.
configure_garbage_collection()
