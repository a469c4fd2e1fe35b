-- ADK's schema version 1, for a database that its own service has not set up.

CREATE TABLE IF NOT EXISTS adk_internal_metadata (key varchar(128) PRIMARY KEY, value varchar(256) NOT NULL);
INSERT INTO adk_internal_metadata VALUES ('schema_version', '1') ON CONFLICT DO NOTHING;

CREATE TABLE IF NOT EXISTS sessions (
    app_name varchar(128),
    user_id varchar(128),
    id varchar(128),
    state json NOT NULL,
    create_time timestamp NOT NULL,
    update_time timestamp NOT NULL,
    PRIMARY KEY (app_name, user_id, id)
);

CREATE TABLE IF NOT EXISTS events (
    id varchar(128),
    app_name varchar(128),
    user_id varchar(128),
    session_id varchar(128),
    invocation_id varchar(256) NOT NULL,
    timestamp timestamp NOT NULL,
    event_data json,
    PRIMARY KEY (id, app_name, user_id, session_id),
    FOREIGN KEY (app_name, user_id, session_id) REFERENCES sessions ON DELETE CASCADE
);

CREATE TABLE IF NOT EXISTS app_states (
    app_name varchar(128) PRIMARY KEY,
    state json NOT NULL,
    update_time timestamp NOT NULL
);

CREATE TABLE IF NOT EXISTS user_states (
    app_name varchar(128),
    user_id varchar(128),
    state json NOT NULL,
    update_time timestamp NOT NULL,
    PRIMARY KEY (app_name, user_id)
);
