"""Sources turn the outside world into readings. A kind is one module, and one line in `base.SOURCES`."""
