import pytest

from airwarden.domain.degradation import collect_degradations, degrade_on_error, list_public_notices, record_degradation
from airwarden.domain.errors import ModelError


@pytest.mark.parametrize(("error", "cause"), [(OSError("/secret"), "OSError: /secret"), (ModelError("/x"), "/x")])
def test_degrade_on_error_logs_the_cause_and_publishes_only_the_notice(error, cause, caplog):
    with collect_degradations() as degradations, degrade_on_error("The model", "climatology serves", "Plain."):
        raise error
    assert caplog.messages == [f"The model failed, so climatology serves: {cause}"]
    assert list_public_notices(degradations) == ["Plain."]


def test_degrade_on_error_propagates_keyboard_interrupt():
    with pytest.raises(KeyboardInterrupt), degrade_on_error("The model", "climatology serves"):
        raise KeyboardInterrupt


def test_collectors_receive_only_the_records_of_their_block():
    with collect_degradations() as outer:
        with collect_degradations() as inner:
            record_degradation("A", "fallback", "cause")
        record_degradation("B", "fallback", "cause")
    record_degradation("C", "fallback", "cause")
    assert [degradation.component for degradation in inner] == ["A"]
    assert [degradation.component for degradation in outer] == ["A", "B"]


def test_list_public_notices_omits_duplicates_and_records_without_a_notice():
    with collect_degradations() as degradations:
        for notice in ("Second.", None, "First.", "Second."):
            record_degradation("A", "fallback", "cause", notice)
    assert list_public_notices(degradations) == ["Second.", "First."]
