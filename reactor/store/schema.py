"""The database's format. A released migration is never edited: a change is a new one at the end."""

APPLICATION_ID = 0x52454143

MIGRATIONS: tuple[str, ...] = (
    """
    -- channel names the source; audience lists the feeds that saw the event.
    CREATE TABLE events (
        id INTEGER PRIMARY KEY, time REAL NOT NULL, channel TEXT NOT NULL, audience TEXT NOT NULL,
        matched INTEGER NOT NULL, entity TEXT NOT NULL, flags INTEGER NOT NULL,
        meta BLOB NOT NULL, payload BLOB NOT NULL
    );
    CREATE INDEX events_by_channel ON events (channel);

    CREATE TABLE deliveries (
        id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, event INTEGER NOT NULL, time REAL NOT NULL
    );

    -- state is what the engine needs to resume or retry the run.
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, rule TEXT NOT NULL, created REAL NOT NULL,
        status TEXT NOT NULL, reason TEXT, failure TEXT, attempts INTEGER NOT NULL,
        tokens INTEGER NOT NULL, cost REAL NOT NULL, count INTEGER NOT NULL,
        started REAL, finished REAL, event INTEGER NOT NULL,
        summary TEXT NOT NULL, message TEXT NOT NULL, state BLOB
    );
    CREATE INDEX runs_by_rule ON runs (rule);
    CREATE INDEX runs_by_status ON runs (status) WHERE status != 'succeeded';
    CREATE INDEX runs_by_failure ON runs (failure) WHERE failure IS NOT NULL;

    -- A row holds the steps of one commit, each as [time, kind, text, ok, data].
    -- Its id is the run's, shifted, plus a counter.
    CREATE TABLE traces (id INTEGER PRIMARY KEY, steps BLOB NOT NULL);

    -- The large parts of a run, apart so that a change of status does not rewrite them.
    CREATE TABLE run_parts (run INTEGER, name TEXT, value BLOB NOT NULL, PRIMARY KEY (run, name));
    CREATE TABLE revisions (digest TEXT PRIMARY KEY, plan BLOB NOT NULL);
    CREATE TABLE conversations (session TEXT PRIMARY KEY, history BLOB NOT NULL);

    CREATE TABLE spend (
        day TEXT, rule TEXT, runs INTEGER NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL,
        PRIMARY KEY (day, rule)
    ) WITHOUT ROWID;
    CREATE TABLE tallies (
        hour INTEGER, status TEXT, runs INTEGER NOT NULL, tokens INTEGER NOT NULL, PRIMARY KEY (hour, status)
    ) WITHOUT ROWID;

    -- All that is loaded at start: defined rules, baselines, cursors, cooldowns, pauses.
    CREATE TABLE state (
        shelf TEXT, owner TEXT, key TEXT, stamp TEXT NOT NULL, value BLOB NOT NULL,
        PRIMARY KEY (shelf, owner, key)
    );
    """,
    """
    -- A one-time run that failed or was blocked, and has been neither retried nor dismissed.
    ALTER TABLE runs ADD COLUMN unresolved INTEGER NOT NULL DEFAULT 0;
    UPDATE runs SET unresolved = 1
    WHERE status != 'succeeded' AND json_extract(CAST(state AS TEXT), '$.recurs') IS NULL
        AND (status = 'failed' OR reason IN ('budget', 'preflight', 'expired', 'loop'));
    CREATE INDEX runs_unresolved ON runs (rule, status) WHERE unresolved;
    -- By the last and the first event of each, which pruning must keep.
    CREATE INDEX runs_unresolved_by_events ON runs (event, json_extract(CAST(state AS TEXT), '$.events[0]'))
    WHERE unresolved;

    -- The agent's result, as JSON.
    ALTER TABLE runs ADD COLUMN output BLOB;
    -- The seconds that its attempts took, without the waits between them.
    ALTER TABLE runs ADD COLUMN worked REAL;

    -- The time of the last turn, for a conversation that a template has named. Only those are pruned.
    ALTER TABLE conversations ADD COLUMN used REAL;
    CREATE INDEX conversations_by_use ON conversations (used, length(history)) WHERE used IS NOT NULL;

    -- The names of the rules that have a run for the delivery, with spaces between them.
    ALTER TABLE deliveries ADD COLUMN started TEXT;
    """,
)
