from autoscore.regression.parallel import kernel


def test_a_kernel_runs_where_it_cannot_be_cached():
    # Like one in a read-only install with a read-only home, a function with no file has no place for a cache.
    names = {}
    exec("def double(x): return 2 * x", names)
    assert kernel(names["double"])(2) == 4
