"""The parts of the HTTP receiver that take a list of events, and give an answer for each."""

from tests.chaos.load import Event


class Desk:
    """Takes whatever comes, however often. If it `refuses`, one event in eleven is told "later" the first time."""

    def __init__(self, *, refuses=True):
        self.calls, self.taken, self.passed_on = [], [], []
        self.taken_at = {}
        self.refused = set()
        self._refuses = refuses

    def serve(self, items, now):
        events = [Event.parse(item["id"]) for item in items]
        self.calls.append(events)
        answers, held_up = [], set()
        for event, item in zip(events, items, strict=True):
            self.passed_on += [(step, event, result) for step, result in item["results"].items()]
            if self._refuses and (event.lane + event.number) % 11 == 0 and event not in self.refused:
                self.refused.add(event)
                held_up.add(event.lane)
                answers.append("later")
            else:
                self.taken_at.setdefault(event, now)
                answers.append(self._take(event, item["key"], behind=event.lane in held_up))
        return answers

    def _take(self, event, key, *, behind):
        self.taken.append(event)


class Index(Desk):
    """An event behind a refused one of its lane is answered as done, but counts only when it is sent again."""

    def __init__(self):
        super().__init__()
        self.behind = 0

    def _take(self, event, key, *, behind):
        if behind:
            self.behind += 1
        else:
            self.taken.append(event)


class Billing(Desk):
    """Gives out an invoice number for each idempotency key."""

    def __init__(self):
        super().__init__()
        self.invoices = {}
        self.repeated = 0
        self._by_key = {}

    def _take(self, event, key, *, behind):
        if key in self._by_key:
            self.repeated += 1
        else:
            self.taken.append(event)
            self._by_key[key] = self.invoices[event] = len(self.taken)
        return self._by_key[key]
