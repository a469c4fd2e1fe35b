-- The rows of these two change with every commit. The free space keeps each new version on its page.
CREATE TABLE $schema.limits (
    name text PRIMARY KEY,
    version bigint NOT NULL,
    epoch bigint NOT NULL,
    closed bigint NOT NULL,
    timeline text NOT NULL,
    head text NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE $schema.accounts (
    limit_name text NOT NULL,
    id text NOT NULL,
    version bigint NOT NULL,
    account text NOT NULL,
    PRIMARY KEY (limit_name, id)
) WITH (fillfactor = 20);

CREATE TABLE $schema.history (
    at timestamptz NOT NULL,
    wait_us bigint NOT NULL,
    hold_us bigint NOT NULL,
    limit_name text NOT NULL,
    holder text NOT NULL,
    label text NOT NULL,
    outcome text NOT NULL
);
CREATE INDEX ON $schema.history USING brin (at timestamptz_minmax_multi_ops) WITH (autosummarize = on);

-- A batch is stored once, so that its rows need no unique index.
CREATE TABLE $schema.history_batches (
    id bytea PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now()
);
