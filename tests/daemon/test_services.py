"""The requests that the common paging and chat services get. None is sent: they stop in the HTTP library."""

import io
import json

import pytest
import requests
from requests.adapters import HTTPAdapter

from wloadctl.daemon.alerts import courier
from wloadctl.daemon.alerts.courier import Delivery, Message

KEY = "wloadctl-0123456789abcdef01234567"
TOKEN = "a1b2c3d4e5f6a1b2c3d4e5f6a1b2c3d4"
UUID = "a1b2c3d4-e5f6-41b2-83d4-e5f6a1b2c3d4"

PAGERS = {  # what the request has that opens an incident, and the one that closes it
    "pagerduty://routing@key": (['"trigger"', '"critical"'], ['"resolve"']),
    "opsgenie://key/#team": (["v2/alerts {", '"alias"', '"team"'], [f"/{KEY}/close?identifierType=alias"]),
    "opsgenie://key?region=eu": (["api.eu.opsgenie.com/v2/alerts {"], [f"eu.opsgenie.com/v2/alerts/{KEY}/close?"]),
    "jira://key": (["integration/v2/alerts {", '"alias"'], [f"/v2/alerts/{KEY}/close?identifierType=alias"]),
    "splunk://routing@key": (['"CRITICAL"'], ['"RECOVERY"']),
    "https://alert.victorops.com/integrations/generic/20131114/alert/key/routing": (['"CRITICAL"'], ['"RECOVERY"']),
    f"incidentio://01GW2G3V0S59R238FAHPDS1R66/{TOKEN}": (['"firing"'], ['"resolved"']),
    f"ilert://il1api{TOKEN}": (['"ALERT"'], ['"RESOLVE"']),
    f"squadcast://{TOKEN}": (['"trigger"'], ['"resolve"']),
    f"firehydrant://{UUID}": (['"OPEN"'], ['"CLOSED"']),
    f"goalert://example.org/{UUID}": (["summary"], ['"close"']),
    "signl4://secret": (["X-S4-ExternalID"], ['"resolved"']),
    "pagertree://int_xxxxxxxxxxx": (['"create"'], ['"resolve"']),
}
CHATS = {  # what marks the news as bad, where the service has a way
    "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ": "#A32037",
    f"discord://{'1' * 18}/{TOKEN * 2}?format=markdown": str(0xA32037),
    f"workflows://example.org:443/{TOKEN}/{TOKEN}": "failure",
    f"tgram://123456789:{TOKEN}/1234": "",
    "gchat://space/key/token": "",
    f"mmost://example.org/{TOKEN}": "",
    "json://example.org": '"type": "failure"',
}


@pytest.fixture
def sent(monkeypatch):
    """Each request's address and body."""
    made = []

    def send(_adapter, request, **_options):
        body = request.body.decode() if isinstance(request.body, bytes) else request.body
        made.append(f"{request.url} {body}")
        answer = requests.Response()
        content = "ok" if "slack.com" in request.url else json.dumps({"requestId": "1", "ok": True})
        answer.status_code, answer.raw, answer.request = 200, io.BytesIO(content.encode()), request
        return answer

    monkeypatch.setattr(HTTPAdapter, "send", send)
    return made


def send(url, severity):
    return courier._send(url, Message(f"a {severity}", [f"news of a {severity}"], severity, KEY))


@pytest.mark.parametrize("url", PAGERS)
def test_a_failure_opens_an_incident_and_a_recovery_closes_the_same_one(sent, url):
    assert courier._send(url, None).has_pager and not sent
    assert [send(url, severity) for severity in ("failure", "success", "info")] == [Delivery(None, True)] * 3
    (opening, closing, test), (opens, closes) = sent, PAGERS[url]
    assert all(words in opening and words in test for words in (*opens, KEY)) and "news of a failure" in opening
    assert all(words in closing for words in (*closes, KEY)) and not any(words in opening for words in closes)


@pytest.mark.parametrize("url", CHATS)
def test_a_chat_gets_each_kind_of_news_as_one_message(sent, url):
    assert courier._send(url, None) == Delivery(None)
    for severity in ("info", "success", "warning", "failure"):
        assert send(url, severity) == Delivery(None, True) and f"news of a {severity}" in sent[-1]
    assert len(sent) == 4 and CHATS[url] in sent[-1]


@pytest.mark.parametrize(
    "url", ["opsgenie://key?action=note", "jira://key?:failure=acknowledge", "pagerduty://a@b?action=resolve"]
)
def test_a_failure_for_which_nothing_was_sent_is_not_delivered(sent, url):
    delivery = send(url, "failure")
    assert not sent and not delivery.arrived and "nothing was sent" in delivery.problem


def test_a_message_has_not_arrived_until_the_pager_among_its_urls_has_it(sent):
    delivery = send("opsgenie://key?action=note, json://example.org", "failure")
    assert len(sent) == 1 and delivery.problem and not delivery.arrived


def test_a_key_in_the_url_becomes_a_prefix_and_an_action_there_is_obeyed(sent):
    send("opsgenie://key?alias=etl/eu", "success")
    send("pagerduty://routing@key?dedup=etl&action=trigger", "success")
    assert f"/etl%2Feu-{KEY}/close" in sent[0] and f'"etl-{KEY}"' in sent[1] and '"trigger"' in sent[1]
