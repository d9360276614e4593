from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

from node.work.folder_watch import FolderWatch


def test_it_sleeps_until_a_file_is_renamed_in_and_misses_none(tmp_path):
    with closing(FolderWatch(str(tmp_path))) as watch, ThreadPoolExecutor(1) as pool:
        (tmp_path / "early").touch()
        (tmp_path / "early").rename(tmp_path / "early.msg")
        pool.submit(watch.wait, 60).result(30)
        waiting = pool.submit(watch.wait, 60)
        (tmp_path / "draft").write_text("half")
        assert wait([waiting], 0.2).not_done
        (tmp_path / "draft").rename(tmp_path / "whole.msg")
        waiting.result(30)


def test_without_a_watch_the_caller_is_left_to_poll(tmp_path):
    with closing(FolderWatch(str(tmp_path / "absent"))) as watch, ThreadPoolExecutor(1) as pool:
        assert wait([pool.submit(watch.wait, 60)], 30).done
