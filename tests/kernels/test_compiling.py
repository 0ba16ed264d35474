import numba

from motserve_kernels.compiling import compiled


def test_a_loop_compiles_where_nothing_can_be_cached(monkeypatch):
    # With this one locator and no folder given to it, Numba has nowhere to write.
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "UserProvidedCacheLocator")
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    double = compiled(lambda value: 2 * value)
    assert double.stats.cache_path is None
    assert double(21) == 42
