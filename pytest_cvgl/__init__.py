"""Gate cross-view geo-localization models on their robustness to image corruptions.

pytest imports this package in every run, so its names load on first use: `__init__.pyi` lists
them, for type checkers and for `lazy_loader` alike.

PYTEST_DONT_REWRITE, or pytest would warn a script that imports it before `pytest.main`.
"""

__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    import lazy_loader

    find, _, public = lazy_loader.attach_stub(__name__, __file__)
    value = globals()[name] = public if name == "__all__" else find(name)
    return value
