-- Times are milliseconds since 1970.

CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    parent TEXT REFERENCES jobs (id),
    tool TEXT NOT NULL,
    priority TEXT NOT NULL,
    state TEXT NOT NULL,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    -- The same for calls that would do the same work.
    fingerprint BLOB NOT NULL,
    -- From the plan, so that the queue is rebuilt without reading plans.
    millicpus INTEGER NOT NULL,
    memory INTEGER NOT NULL,
    gpu INTEGER NOT NULL,
    -- Holds its log and files: the sandbox of its current or last attempt.
    sandbox TEXT,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    plan TEXT NOT NULL,
    outcome TEXT
) STRICT;
CREATE INDEX jobs_by_owner ON jobs (owner, number);
CREATE INDEX unfinished_jobs ON jobs (owner, fingerprint, state) WHERE state IN ('queued', 'running');

CREATE TABLE waits (
    job TEXT NOT NULL REFERENCES jobs (id),
    waits_for TEXT NOT NULL REFERENCES jobs (id),
    PRIMARY KEY (job, waits_for)
) STRICT, WITHOUT ROWID;

CREATE TABLE inputs (
    job INTEGER NOT NULL REFERENCES jobs (number),
    name TEXT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (job, name)
) STRICT;

CREATE TABLE attempts (
    sandbox TEXT PRIMARY KEY,
    job INTEGER NOT NULL REFERENCES jobs (number),
    owner TEXT NOT NULL,
    gpu TEXT,
    boot TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    stop_reason TEXT,
    ended_at INTEGER,
    -- How long its tool ran: what counts against a quota.
    charged INTEGER,
    -- 'finished', 'lost' with its sandbox, or 'unused' if the tool never started.
    ending TEXT
) STRICT, WITHOUT ROWID;
CREATE INDEX attempts_by_job ON attempts (job);
CREATE INDEX gpu_attempts ON attempts (owner, started_at) WHERE gpu IS NOT NULL;

CREATE TABLE grants (
    user TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    gpu_hours REAL NOT NULL
) STRICT;

CREATE TABLE images (
    reference TEXT PRIMARY KEY,
    id TEXT NOT NULL
) STRICT;

CREATE TABLE databases (
    name TEXT PRIMARY KEY,
    path TEXT NOT NULL,
    description TEXT
) STRICT;

-- A database in another format is the output of the job that makes it.
CREATE TABLE preparations (
    job TEXT PRIMARY KEY REFERENCES jobs (id),
    database TEXT NOT NULL,
    version TEXT NOT NULL,
    format TEXT NOT NULL
) STRICT;

CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    user TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER
) STRICT;

-- The kind is 'server', 'gpu' or 'user'.
CREATE TABLE holds (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    PRIMARY KEY (kind, name)
) STRICT;

CREATE TABLE audit (
    time INTEGER NOT NULL,
    user TEXT NOT NULL,
    event TEXT NOT NULL,
    action TEXT NOT NULL,
    job TEXT,
    image TEXT,
    gpu_seconds REAL,
    detail TEXT
) STRICT;
CREATE TRIGGER audit_is_never_changed BEFORE UPDATE ON audit
    BEGIN SELECT raise(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_is_never_cut BEFORE DELETE ON audit
    BEGIN SELECT raise(ABORT, 'the audit log is append-only'); END;
