-- Times are milliseconds since 1970.

CREATE TABLE jobs (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    owner TEXT NOT NULL,
    -- The job that this is a step of. That one asks for no CPU, and holds the inputs.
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
    vram INTEGER NOT NULL,
    -- How often the server's own faults have had it queued again.
    faults INTEGER NOT NULL DEFAULT 0,
    -- It failed by such faults, and waits for an admin to run it again.
    parked INTEGER NOT NULL DEFAULT 0,
    -- Of its inputs, log and files.
    bytes INTEGER NOT NULL,
    -- 'expired' or 'deleted', once those are gone.
    removal TEXT,
    -- Holds its log and files: the sandbox of its current or last attempt.
    sandbox TEXT,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    plan TEXT NOT NULL,
    outcome TEXT
) STRICT;
CREATE INDEX jobs_by_state ON jobs (owner, state);
CREATE INDEX jobs_by_tool ON jobs (owner, tool, state);
CREATE INDEX parked_jobs ON jobs (number) WHERE parked;
CREATE INDEX kept_jobs ON jobs (updated_at) WHERE outcome IS NOT NULL AND removal IS NULL AND parent IS NULL;
CREATE INDEX steps ON jobs (parent) WHERE parent IS NOT NULL;
CREATE INDEX unfinished_jobs ON jobs (owner, fingerprint, state) WHERE state IN ('queued', 'running');

-- A job with steps is queued whenever its next step is.
CREATE TRIGGER step_moves AFTER UPDATE OF state ON jobs WHEN new.parent IS NOT NULL BEGIN
    UPDATE jobs SET updated_at = new.updated_at, state = coalesce(
        (SELECT state FROM jobs WHERE parent = new.parent AND outcome IS NULL ORDER BY number LIMIT 1), state)
    WHERE id = new.parent;
END;

-- The sum of each owner's jobs' bytes.
CREATE TABLE storage (
    owner TEXT PRIMARY KEY,
    bytes INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TRIGGER job_is_added AFTER INSERT ON jobs BEGIN
    INSERT INTO storage VALUES (new.owner, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
END;
CREATE TRIGGER job_is_changed AFTER UPDATE OF owner, bytes ON jobs BEGIN
    UPDATE storage SET bytes = bytes - old.bytes WHERE owner = old.owner;
    INSERT INTO storage VALUES (new.owner, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
END;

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
    -- 'finished', 'lost' to a fault of the server's, or 'unused' if the tool never started.
    ending TEXT
) STRICT, WITHOUT ROWID;
CREATE INDEX attempts_by_job ON attempts (job);
CREATE INDEX open_gpu_attempts ON attempts (owner) WHERE gpu IS NOT NULL AND ending IS NULL;

-- The sums of the ended attempts that started on the UTC day that starts at `day`.
CREATE TABLE daily_usage (
    day INTEGER NOT NULL,
    owner TEXT NOT NULL,
    manifest TEXT NOT NULL,
    jobs INTEGER NOT NULL,
    charged INTEGER NOT NULL,
    gpu_charged INTEGER NOT NULL,
    PRIMARY KEY (day, owner, manifest)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER attempt_ends AFTER UPDATE OF ending ON attempts WHEN new.ending != 'unused' BEGIN
    INSERT INTO daily_usage
        SELECT new.started_at - new.started_at % 86400000, new.owner, plan ->> '$.manifest',
            new.ending = 'finished', new.charged, iif(new.gpu IS NULL, 0, new.charged)
        FROM jobs WHERE number = new.job
    ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, charged = charged + excluded.charged,
        gpu_charged = gpu_charged + excluded.gpu_charged;
END;

-- What ended attempts on a GPU were charged in the UTC month that starts at `month`.
CREATE TABLE gpu_months (
    owner TEXT NOT NULL,
    month INTEGER NOT NULL,
    charged INTEGER NOT NULL,
    PRIMARY KEY (owner, month)
) STRICT, WITHOUT ROWID;

-- The scheduler's count of recent use.
CREATE TABLE shares (
    user TEXT PRIMARY KEY,
    recent REAL NOT NULL,
    counted_at INTEGER NOT NULL
) STRICT;

CREATE TABLE grants (
    user TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    gpu_hours REAL NOT NULL
) STRICT;

CREATE TABLE images (
    reference TEXT PRIMARY KEY,
    id TEXT NOT NULL,
    cpu_only INTEGER NOT NULL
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
    -- What was wrong with a card that the server set aside.
    fault TEXT,
    PRIMARY KEY (kind, name)
) STRICT;

-- The groups in each OIDC user's newest JWT, as a JSON list, and its `iat` in seconds.
CREATE TABLE claims (
    user TEXT PRIMARY KEY,
    groups TEXT NOT NULL,
    issued_at INTEGER NOT NULL
) STRICT;

-- Those that the webhook has yet to take.
CREATE TABLE alerts (
    number INTEGER PRIMARY KEY,
    alert TEXT NOT NULL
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
