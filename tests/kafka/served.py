"""The shop, as a worker process loads it."""

import json
import os

from tests.kafka.shop import build

app = build(**json.loads(os.environ["SHOP"]))
