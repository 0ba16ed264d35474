"""The state's tables. Each script makes the next format from the one before, and a new state runs them all."""

#: In the events of format 1, which name no file, a recording's times count from its start and a camera's from 1970.
#: No recording lasts these ten years.
FORMAT_1_RECORDING_SECONDS = 3e8
#: Comes before the `source` of a row of format 1, which did not tell cameras from recordings.
FORMAT_1 = "format 1:"

_FIRST = """
CREATE TABLE cameras (
    name TEXT PRIMARY KEY, source TEXT, frames INTEGER, events INTEGER, checkpoint BLOB, analytics TEXT
);
CREATE TABLE outbox (position INTEGER PRIMARY KEY AUTOINCREMENT, output TEXT, date TEXT, json TEXT);
CREATE INDEX outbox_by_output ON outbox (output, position);
"""

_SECOND = f"""
-- The columns after the key are the fields of `Progress`.
ALTER TABLE cameras RENAME TO old_cameras;
CREATE TABLE cameras (
    name TEXT, is_recording INTEGER, source TEXT, frames INTEGER, events INTEGER, checkpoint BLOB, analytics TEXT,
    settings TEXT, damaged INTEGER, is_finished INTEGER, started_at REAL, time REAL, interval REAL,
    PRIMARY KEY (name, is_recording)
);
INSERT INTO cameras SELECT name, 0, '{FORMAT_1}' || source, frames, events, checkpoint, analytics, '', 0, 0,
    NULL, NULL, 0
    FROM old_cameras;
DROP TABLE old_cameras;

-- A recording's events, and the outputs that have been given them.
CREATE TABLE results (recording TEXT, number INTEGER, date TEXT, json TEXT, PRIMARY KEY (recording, number));
CREATE TABLE recipients (recording TEXT, output TEXT, address TEXT, PRIMARY KEY (recording, output));

-- A row with `kept` is no event: it tells a file to hold just so many of the recording's results.
-- A row with a `refusal` has been set aside.
ALTER TABLE outbox ADD COLUMN recording TEXT;
ALTER TABLE outbox ADD COLUMN kept INTEGER;
ALTER TABLE outbox ADD COLUMN refusal TEXT;
ALTER TABLE outbox ADD COLUMN refused_at REAL;
UPDATE outbox SET recording = json_extract(json, '$.camera')
    WHERE CASE WHEN json_valid(json) THEN json_extract(json, '$.time') < {FORMAT_1_RECORDING_SECONDS} END;
DROP INDEX outbox_by_output;
CREATE INDEX outbox_due ON outbox (output, position) WHERE refusal IS NULL;
CREATE INDEX outbox_set_aside ON outbox (output, position) WHERE refusal IS NOT NULL;
CREATE INDEX outbox_by_recording ON outbox (recording) WHERE recording IS NOT NULL;

-- The outbox's totals, which the triggers keep up.
CREATE TABLE backlogs (
    output TEXT PRIMARY KEY, waiting INTEGER DEFAULT 0, rewrites INTEGER DEFAULT 0, set_aside INTEGER DEFAULT 0,
    discarded INTEGER DEFAULT 0, discarded_at REAL
);
INSERT INTO backlogs (output, waiting) SELECT output, count(*) FROM outbox GROUP BY output;
CREATE TRIGGER queued AFTER INSERT ON outbox BEGIN
    INSERT OR IGNORE INTO backlogs (output) VALUES (new.output);
    UPDATE backlogs SET waiting = waiting + (new.kept IS NULL), rewrites = rewrites + (new.kept IS NOT NULL)
        WHERE output = new.output;
END;
CREATE TRIGGER unqueued AFTER DELETE ON outbox BEGIN
    UPDATE backlogs SET waiting = waiting - (old.kept IS NULL AND old.refusal IS NULL),
        rewrites = rewrites - (old.kept IS NOT NULL), set_aside = set_aside - (old.refusal IS NOT NULL)
        WHERE output = old.output;
END;
CREATE TRIGGER judged AFTER UPDATE OF refusal ON outbox BEGIN
    UPDATE backlogs SET waiting = waiting + (new.refusal IS NULL) - (old.refusal IS NULL),
        set_aside = set_aside - (new.refusal IS NULL) + (old.refusal IS NULL) WHERE output = new.output;
END;

-- `clock` follows the machine's, but not through a leap of years, which would expire the whole history.
CREATE TABLE site (page_token TEXT, id TEXT, history_bytes INTEGER, clock REAL);
CREATE TABLE announced (topic TEXT PRIMARY KEY);

-- The history. A label has no position once its shape is deleted.
CREATE TABLE labels (
    camera TEXT, is_recording INTEGER, key INTEGER, kind TEXT, name TEXT, direction TEXT, position INTEGER,
    PRIMARY KEY (camera, is_recording, key)
);
CREATE TABLE series (
    number INTEGER PRIMARY KEY, camera TEXT, is_recording INTEGER, key INTEGER, class_name TEXT,
    UNIQUE (camera, is_recording, key, class_name)
);
CREATE TABLE chunks (
    camera TEXT, is_recording INTEGER, start INTEGER, entries BLOB, PRIMARY KEY (camera, is_recording, start)
);
CREATE TABLE coverage (
    camera TEXT, is_recording INTEGER, start REAL, end REAL, is_overloaded INTEGER, keys TEXT,
    PRIMARY KEY (camera, is_recording, start)
) WITHOUT ROWID;
CREATE INDEX coverage_by_end ON coverage (camera, is_recording, end);

CREATE TABLE latest (
    position INTEGER PRIMARY KEY AUTOINCREMENT, recording TEXT, saved_at REAL, json TEXT, is_alert INTEGER,
    picture_name TEXT, jpeg BLOB
);
CREATE INDEX latest_by_kind ON latest (is_alert, position);
CREATE INDEX latest_by_picture ON latest (picture_name) WHERE picture_name IS NOT NULL;
"""

MIGRATIONS = (_FIRST, _SECOND)
VERSION = len(MIGRATIONS)
