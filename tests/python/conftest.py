import os

import pytest

# Before OpenMP is loaded. Spinning threads would crawl on a busy machine.
os.environ["OMP_WAIT_POLICY"] = "passive"


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    os.environ.pop("HEADWAY_API_KEY", None)
