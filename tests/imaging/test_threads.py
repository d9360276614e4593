import threading
from concurrent.futures import ThreadPoolExecutor

from pipelines.parallel import CORES, in_threads, sharing_cores, thread_count


def test_analyses_that_fill_the_cores_start_no_threads():
    alone, used = thread_count(), set()
    with sharing_cores(CORES), sharing_cores(1):
        in_threads(lambda _: used.add(threading.current_thread()), range(20))
    assert used == {threading.current_thread()}
    assert thread_count() == alone == min(CORES, 8)


def test_the_share_holds_in_a_thread_that_the_analysis_starts():
    with sharing_cores(CORES), ThreadPoolExecutor(1) as pool:
        assert pool.submit(thread_count).result() == 1
