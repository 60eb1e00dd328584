"""Mail lists that the delivery and observed-alert tests share."""

from tests.helpers import append_settings

# The station name of the "typo" list is misspelled on purpose.
MAIL_LIST_SETTINGS = """
[areas]
Centre = ["Old Town"]

[[mail.lists]]
name = "port"
recipients = ["port@example.org", "both@example.org"]
stations = ["harbour"]
lowest_tier = "interim target 2"

[[mail.lists]]
name = "town"
recipients = ["town@example.org"]
areas = ["Centre"]
lowest_tier = "interim target 2"

[[mail.lists]]
name = "daily"
recipients = ["daily@example.org", "both@example.org"]
areas = ["Centre"]

[[mail.lists]]
name = "typo"
recipients = ["typo@example.org"]
stations = ["Harbor"]
lowest_tier = "guideline"
"""


def add_mail_lists(site):
    return append_settings(site, MAIL_LIST_SETTINGS)


def pop_messages(mailbox):
    """Empty `mailbox`, and return its messages by the recipient's local part. Nobody may have received two."""
    messages = {message["To"].partition("@")[0]: message for message in mailbox.messages}
    assert len(messages) == len(mailbox.messages)
    mailbox.messages.clear()
    return messages
