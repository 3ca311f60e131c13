import os

from hypothesis import settings

# The tests already run in a process per core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Start the longest file first, or one core would run it alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_install.py")
