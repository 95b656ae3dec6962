"""When things are due: cron expressions, intervals and single moments."""

from sources.schedule.expression import parse_cron

__all__ = ["parse_cron"]
