"""The schedules of the flows, the `serve` service that runs them, and its Prefect server."""
