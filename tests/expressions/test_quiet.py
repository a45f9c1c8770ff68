"""Solver chatter is hidden without touching what other threads say."""

import warnings
from concurrent.futures import ThreadPoolExecutor

from penopt.expressions import cvx


def test_only_the_solving_thread_loses_its_warnings():
    with warnings.catch_warnings(record=True) as seen, ThreadPoolExecutor(1) as other:
        warnings.simplefilter("always")
        before = list(warnings.filters)
        with cvx.quietly():
            with cvx.quietly():
                warnings.warn("inner", stacklevel=1)
            warnings.warn("outer", RuntimeWarning, stacklevel=1)
            other.submit(warnings.warn, "theirs").result()
            other.submit(warnings.simplefilter, "error", FutureWarning).result()
        warnings.warn("after", stacklevel=1)
        assert [str(each.message) for each in seen] == ["theirs", "after"]
        assert warnings.filters == [("error", None, FutureWarning, None, 0), *before]
