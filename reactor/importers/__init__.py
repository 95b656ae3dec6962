"""Other tools' jobs and rules as Reactor's rule files. Pure functions: text in, text out."""

from reactor.importers.builder import ImportResult
from reactor.importers.crontab import import_crontab
from reactor.importers.dsh import import_dsh

__all__ = ["ImportResult", "import_crontab", "import_dsh"]
