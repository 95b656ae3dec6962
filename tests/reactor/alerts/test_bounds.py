"""However much goes wrong, the owner gets few messages and the store holds few notices."""

from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from reactor.alerts.incidents import STABLE_TIME, Incidents
from reactor.alerts.notice import Notice, Topic, compose
from reactor.alerts.queue import MAX_QUEUED, Notifier
from reactor.alerts.sender import SendRate
from reactor.store.state import Namespace, StateStore

ALERT, RECOVERY = Notice("down", "it failed"), Notice("up", "it works")


class StateRows(dict):
    """The state table."""

    def put(self, table, key, values):
        self.pop(key, None)
        if values:
            self[key] = values

    def open(self):
        state_store = StateStore(self, [(*key, *values) for key, values in self.items()])
        notifier = Notifier(state_store, 1)
        incidents = Incidents(state_store.state_map(Namespace.INCIDENTS, "rules"), notifier)
        return incidents, notifier.addresses[0].queues[Topic.INCIDENTS]


def titles(queue):
    return [each.notice.title for each in queue.waiting()]


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(["fail", "pass", "restart"]), st.sampled_from([1, 600, 4000])), max_size=60
    )
)
def test_alerts_and_recoveries_alternate_and_the_last_one_is_true(steps):
    rows, now, failing = StateRows(), 0, False
    incidents, queue = rows.open()
    for step, gap in steps:
        incidents.end_stable(now := now + gap)
        if step == "restart":
            incidents, queue = rows.open()
        elif failing := step == "fail":
            incidents.begin("rule", ALERT, now)
        elif incidents.open:
            incidents.end("rule", RECOVERY, now)
    incidents.end_stable(now + STABLE_TIME)
    titles_sent = titles(queue)
    assert titles_sent == ["down", "up"] * (len(titles_sent) // 2) + ["down"] * failing
    assert bool(titles_sent) == any(step == "fail" for step, _ in steps)


def test_a_trouble_that_comes_and_goes_is_told_three_times_and_then_when_it_is_over():
    incidents, queue = StateRows().open()
    for second in range(10_000):
        incidents.begin("rule", ALERT, second)
        incidents.end("rule", RECOVERY, second)
        incidents.end_stable(second)
    assert titles(queue) == ["down", "up", "down", "up", "down"]
    assert "comes and goes" in queue.waiting()[-1].notice.text
    incidents.end_stable(10_000 + STABLE_TIME)
    assert titles(queue)[5:] == ["up"]


def test_a_full_queue_keeps_the_newest_and_its_digest_counts_them_all():
    rows = StateRows()
    _, queue = rows.open()
    for number in range(1234):
        queue.add(Notice(f"rule-{number} is failing", "why"), 0)
    assert len(rows) == MAX_QUEUED + 1
    _, queue = rows.open()
    batch, left_out = queue.waiting(), queue.left_out
    message = compose(Topic.INCIDENTS, [each.notice for each in batch], left_out, None)
    assert message.title == "Reactor: 1,234 notices"
    assert message.text.endswith("rule-1233 is failing\nwhy\n\nAnd 1,229 more.")
    for _ in range(150):  # These come while the digest is being sent.
        queue.add(ALERT, 0)
    queue.remove_sent(batch, left_out)
    assert len(queue.waiting()) + queue.left_out == 150


def test_answers_that_share_a_message_all_stay_whole():
    answers = [Notice("report", f"answer {number}.") for number in range(9)]
    text = compose(Topic.ANSWERS, answers, 0, None).text
    assert all(answer.text in text for answer in answers)


def test_a_night_of_approvals_every_second_is_about_ten_messages_an_hour():
    rate, sent = SendRate(Topic.APPROVALS), []
    for now in range(8 * 3600):
        if rate.next_at <= now:
            rate.sent(now)
            sent.append(now)
    assert sent[:5] == [0, 1, 2, 3, 4]
    assert len(sent) <= 8 * 11
    assert max(later - earlier for earlier, later in pairwise(sent)) <= 900


def test_the_delay_after_a_failure_grows_to_ten_minutes_and_a_success_resets_it():
    rate, delays = SendRate(Topic.INCIDENTS), []
    for _ in range(12):
        rate.failed(0)
        delays.append(rate.next_at)
    assert delays[:3] == [1, 2, 4] and delays[-2:] == [600, 600]
    rate.sent(0)
    rate.failed(0)
    assert rate.next_at == 1
