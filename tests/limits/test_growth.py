"""Ten times the input may take 40 times as long, where work that grows with its square would take 100."""

import os
import time

import pytest

from tests.limits.call import Client
from tests.limits.growth import WORKS, Work, chat, shared_works
from tests.support.random_models import RandomModel

MOST_FACTOR = 40


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("growth")


def grows_too_fast(work, *surroundings):
    return all(work.seconds(*surroundings, 20) > MOST_FACTOR * work.seconds(*surroundings, 2) for _ in range(3))


@pytest.mark.parametrize("name", WORKS)
def test_schemas_replies_and_chats_cost_in_proportion(lodger_lib, folder, name):
    assert not grows_too_fast(WORKS[name], lodger_lib, folder, None)


def test_real_vocabularies_and_templates_cost_in_proportion(lodger_lib, folder, shared_data):
    works = shared_works(shared_data)
    assert [name for name, work in works.items() if grows_too_fast(work, lodger_lib, folder, shared_data)] == []


def test_work_that_grows_too_fast_would_be_seen(lodger_lib, folder):
    source = "{% for m in messages %}" * 3 + "{% endfor %}" * 3
    cubic = Work("render_prompt", 4, lambda size: {"messages": chat(size), "chat_template": source})
    assert grows_too_fast(cubic, lodger_lib, folder, None)


def test_eight_times_more_threads_than_cores_cost_under_twice_the_time(lodger_lib, tmp_path):
    """Waiting shows only on the wall clock, so the two take turns until the quickest of each agree."""
    model = RandomModel("threads", 256, 4, 4, 64, 1024).write(tmp_path)
    cores = min(len(os.sched_getaffinity(0)), 64)
    options = b'{"threads": %d, "no_cache": true, "speculate": "off"}'

    def seconds(client):
        start = time.perf_counter()
        client("generate", b'{"prompt": "a", "max_tokens": 30, "ignore_eos": true}')
        return time.perf_counter() - start

    with Client(lodger_lib, model, options % cores) as few, Client(lodger_lib, model, options % (8 * cores)) as many:
        times = [(seconds(few), seconds(many)) for _ in range(5)]
        while min(pair[1] for pair in times) >= 2 * min(pair[0] for pair in times):
            assert len(times) < 100, times
            times.append((seconds(few), seconds(many)))
