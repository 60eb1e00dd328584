from tests.flows.conftest import prefect_server, set_clock  # noqa: F401
