import boards
import pytest

import partwhole as pw


@pytest.fixture(scope="session")
def board_set(tmp_path_factory):
    root = tmp_path_factory.mktemp("boards")
    return boards.write_set(root, train=36, good=4, each=2, faults=("missing", "extra"))


@pytest.fixture(scope="session")
def board_run(board_set, tmp_path_factory):
    """On the real encoders. Tests must not change it."""
    options = {"out": tmp_path_factory.mktemp("run"), "quiet": True, "report": False}
    return pw.train("checker", board_set, **options)
