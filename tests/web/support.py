"""Ask a worker's port."""

import re
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import until


class Port:
    """The port of a worker that was started with `--port 0`."""

    def __init__(self, worker):
        self.number = int(until(lambda: re.search(r"Listening on http://127\.0\.0\.1:(\d+)", worker.log))[1])

    def connect(self, timeout=30):
        return HTTPConnection("127.0.0.1", self.number, timeout=timeout)

    def ask(self, path, body=None, timeout=30):
        """The status and the text. With a body it is a POST."""
        connection = self.connect(timeout)
        try:
            connection.request("GET" if body is None else "POST", path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def status(self, path):
        return self.ask(path)[0]

    def samples(self):
        return [each for family in text_string_to_metric_families(self.ask("/metrics")[1]) for each in family.samples]

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None."""
        values = [s.value for s in self.samples() if s.name == name and labels.items() <= s.labels.items()]
        return sum(values) if values else None
