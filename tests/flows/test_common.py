import pytest
from prefect import flow

from airwarden.domain.errors import StorageError
from flows.common import describe_failure


@pytest.mark.parametrize(
    ("error", "expected"), [(StorageError("Disk full."), "Disk full."), (ValueError("bad"), "ValueError: bad")]
)
def test_describe_failure_names_the_type_of_unexpected_errors_only(prefect_server, error, expected):
    descriptions = []

    def record_description(_flow, _run, state):
        descriptions.append(describe_failure(state))

    @flow(persist_result=False, on_failure=[record_description])
    def raise_error():
        raise error

    raise_error(return_state=True)
    assert descriptions == [expected]
