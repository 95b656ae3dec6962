import os
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from reactor_core.sandbox.layout import resolve_path

routes = st.lists(st.sampled_from(["a", "b", "c", "dir", ".."]), min_size=1, max_size=4).map("/".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(links=st.dictionaries(st.sampled_from(["a", "b", "c", "dir/a"]), routes), route=routes)
def test_a_path_is_followed_to_where_the_kernel_goes(links, route):
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        (top / "dir").mkdir()
        for link, target in links.items():
            (top / link).symlink_to(top / target if link == "c" else target)
        found = resolve_path(top / route)
        assert all(link.is_symlink() for link in found.links)
        if os.access(top / route, os.F_OK):
            assert found.real == (top / route).resolve()
