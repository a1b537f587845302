import random
import string

import pytest

from semel.core.causes import Causes, is_of

BODY = 'POST answered 422: {{"error":"{}","request_id":"{}"}}'


def grouped(errors):
    causes = Causes(list.extend)
    for error in errors:
        causes.add(error, [error])
    assert all(is_of(cause, error) for cause, some in causes for error in some)
    return {cause: len(some) for cause, some in causes}


def ids(count, letters, length):
    chance = random.Random(count)
    return ["".join(chance.choices(letters, k=length)) for _ in range(count)]


@pytest.mark.parametrize("count", [2, 8, 500])
@pytest.mark.parametrize(
    "text",
    [
        "declined (req_{})",
        "declined; request id {}",
        "declined, X-Request-Id: {}",
        "declined, request_id={}",
        BODY.format("declined", "{}").replace('{"', '{{"').replace('"}', '"}}'),
        "the receiver said 'request req_{} is declined'",
    ],
)
@pytest.mark.parametrize("letters", [string.ascii_letters + string.digits, string.ascii_letters])
def test_errors_that_differ_by_a_request_id_have_one_cause(text, letters, count):
    [(cause, found)] = grouped(map(text.format, ids(count, letters, 14))).items()
    assert found == count and "declined" in cause


def test_a_reply_keeps_its_reason_beside_any_number_of_ids():
    errors = [BODY.format(("declined", "expired")[n % 2], id) for n, id in enumerate(ids(40, string.hexdigits, 12))]
    assert grouped(errors) == {BODY.format("declined", "*"): 20, BODY.format("expired", "*"): 20}


def test_other_words_and_statuses_are_other_causes():
    errors = [
        "HTTP 402: no",
        "HTTP 500: no",
        "SMTP 550",
        "SMTP 451",
        "it said '402'",
        "it said '503'",
        "customer id missing",
        "customer id required",
        "id: unavailable",
    ]
    assert grouped(errors) == dict.fromkeys(errors, 1)


def test_one_shape_has_few_groups_however_its_names_combine():
    errors = [f'"{a}" "{b}" "{c}"' for a in "abcd" for b in "efgh" for c in "ijkl"]
    groups = grouped(errors)
    assert len(groups) <= 25 and sum(groups.values()) == len(errors)
