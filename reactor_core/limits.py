"""The limits that refuse input quickly. Each is a setting under `limits`."""

from pydantic import ByteSize, Field, PositiveInt

from reactor_core.config import Config
from reactor_core.fields import PositiveDuration

_MB = 1024 * 1024


class Limits(Config):
    """The largest sizes, counts and times that the daemon accepts or keeps."""

    body_size: ByteSize = ByteSize(25 * _MB)
    body_time: PositiveDuration = 30
    json_depth: int = Field(200, ge=1, le=200)
    rule_file_size: ByteSize = ByteSize(20 * _MB)
    runs: PositiveInt = 64
    agents: PositiveInt = 3
    waiting_runs: PositiveInt = 200_000
    waiting_size: ByteSize = ByteSize(1024 * _MB)
    items: PositiveInt = 10_000
    keys: PositiveInt = 100_000
    state_size: ByteSize = ByteSize(64 * _MB)
    chain: PositiveInt = 20
    history_time: PositiveDuration = 30 * 86400
    history_size: ByteSize = ByteSize(1024 * _MB)
    workspace_files: PositiveInt = 500_000
    workspace_size: ByteSize = ByteSize(10 * 1024 * _MB)
    changes_size: ByteSize = ByteSize(1024 * _MB)
    delivery_id_time: PositiveDuration = 7 * 86400
    absent_run_time: PositiveDuration = 3600
    absent_rule_time: PositiveDuration = 7 * 86400
