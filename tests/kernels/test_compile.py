from numba.core import caching

from vicinal.kernels import compile


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch, caplog):
    def refuse(locator):
        raise PermissionError

    def double(number):
        return 2 * number

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    compile._say_uncached.cache_clear()
    kernels = [compile.kernel(double) for _ in range(2)]
    assert kernels[0](21) == 42 and kernels[0].signatures
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1
