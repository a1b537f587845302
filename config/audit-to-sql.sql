CREATE TABLE IF NOT EXISTS audit (
    audit_partition integer,
    audit_offset bigint,
    at timestamptz,
    pipeline text,
    event_key text,
    outcome text NOT NULL,
    step text,
    operator text,
    record text NOT NULL, -- JSON. It is not jsonb, which refuses the \u0000 that a key or an error may hold
    PRIMARY KEY (audit_partition, audit_offset, at)
);
