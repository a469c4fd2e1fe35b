-- A database as the store of release 0.2.0 left it on PostgreSQL 15, from
-- pg_dump --no-owner --no-privileges --column-inserts, less its comments and psql commands. Never edit it.


SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE FUNCTION public.pgheadroom_append(app text, usr text, sid text, lock_ms integer, own_delta json, app_delta json, user_delta json, whole boolean, expected bigint, ids text[], invocations text[], times timestamp without time zone[], payloads text[], OUT outcome text, OUT stored integer, OUT new_revision bigint, OUT new_seq bigint, OUT waited double precision) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    n constant integer := cardinality(ids);
    s record;
    e record;
    since timestamptz;
    last bigint;
    marker timestamp := times[n];
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    since := clock_timestamp();
    SELECT revision, last_seq, create_time, update_time INTO s FROM sessions
    WHERE (app_name, user_id, id) = (app, usr, sid) FOR NO KEY UPDATE;
    waited := extract(epoch FROM clock_timestamp() - since);
    outcome := 'missing'; stored := 0;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    last := coalesce(s.last_seq, pgheadroom_count(app, usr, sid));

    -- ADK's own service sees a change only in `update_time`, so that must not take a value that it has had.
    IF marker = s.create_time OR marker = (
        SELECT timestamp FROM events WHERE (app_name, user_id, session_id) = (app, usr, sid) AND timestamp <= marker
        ORDER BY timestamp DESC LIMIT 1
    ) THEN
        marker := marker + (last + n) * interval '1 microsecond';
    END IF;
    IF marker = s.update_time THEN
        marker := marker + interval '1 microsecond';
    END IF;

    IF expected IS NULL OR expected = s.revision THEN
        INSERT INTO events (id, app_name, user_id, session_id, invocation_id, timestamp, event_data, seq)
        VALUES (ids[1], app, usr, sid, invocations[1], times[1], payloads[1]::json, last + 1) ON CONFLICT DO NOTHING;
        GET DIAGNOSTICS stored = ROW_COUNT;
    END IF;
    IF stored = 0 THEN
        FOR i IN 1..n LOOP
            SELECT seq, event_data INTO e FROM events WHERE (id, app_name, user_id, session_id) = (ids[i], app, usr, sid);
            EXIT WHEN NOT FOUND;
            IF pgheadroom_same(e.event_data::json, payloads[i]::json) IS NOT TRUE THEN
                RAISE 'the session has a different event with the id %', to_json(ids[i]) USING ERRCODE = 'data_exception';
            END IF;
            stored := i; new_seq := e.seq;
        END LOOP;
        outcome := CASE WHEN stored > 0 THEN 'repeated' ELSE 'stale' END;
        -- The caller is up to date only if these events are all that it had missed.
        new_revision := CASE WHEN expected IS NULL OR (new_seq = last AND s.revision = expected + stored)
            THEN s.revision ELSE expected END;
        RETURN;
    END IF;

    IF n > 1 THEN
        INSERT INTO events (id, app_name, user_id, session_id, invocation_id, timestamp, event_data, seq)
        SELECT id, app, usr, sid, invocation, at, payload::json, last + i
        FROM unnest(ids, invocations, times, payloads) WITH ORDINALITY rest (id, invocation, at, payload, i) WHERE i > 1;
    END IF;
    outcome := 'appended'; stored := n; new_revision := s.revision + n; new_seq := last + n;
    IF own_delta IS NULL THEN
        UPDATE sessions
        SET revision = new_revision, last_seq = new_seq, unnumbered = coalesce(unnumbered, last), update_time = marker
        WHERE (app_name, user_id, id) = (app, usr, sid);
    ELSE
        UPDATE sessions
        SET revision = new_revision, last_seq = new_seq, unnumbered = coalesce(unnumbered, last), update_time = marker,
            state = pgheadroom_merge(state::json, own_delta, whole)
        WHERE (app_name, user_id, id) = (app, usr, sid);
    END IF;
    IF app_delta IS NOT NULL OR user_delta IS NOT NULL THEN
        since := clock_timestamp();
        PERFORM pgheadroom_share(app, usr, app_delta, user_delta, whole);
        waited := waited + extract(epoch FROM clock_timestamp() - since);
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_append_and_look(app text, usr text, sid text, lock_ms integer, own_delta json, app_delta json, user_delta json, whole boolean, expected bigint, ids text[], invocations text[], times timestamp without time zone[], payloads text[], seen bigint, OUT outcome text, OUT stored integer, OUT new_revision bigint, OUT new_seq bigint, OUT waited double precision, OUT new_state_version bigint, OUT keys text[], OUT own_state text, OUT app_state text, OUT user_state text) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    a record;
BEGIN
    IF cardinality(ids) = 1 AND app_delta IS NULL AND user_delta IS NULL AND NOT whole THEN
        PERFORM pgheadroom_enter(app, lock_ms);
        new_seq := pgheadroom_try_append(app, usr, sid, expected, seen, own_delta, ids[1], invocations[1], times[1], payloads[1]);
        IF new_seq IS NOT NULL THEN
            outcome := 'appended'; stored := 1; new_revision := expected + 1; waited := 0; new_state_version := seen;
            RETURN;
        END IF;
    END IF;
    a := pgheadroom_append(app, usr, sid, lock_ms, own_delta, app_delta, user_delta, whole, expected, ids, invocations, times, payloads);
    outcome := a.outcome; stored := a.stored; new_revision := a.new_revision; new_seq := a.new_seq; waited := a.waited;
    SELECT state_version INTO new_state_version FROM sessions WHERE (app_name, user_id, id) = (app, usr, sid);
    IF new_state_version > seen THEN
        SELECT array(SELECT key FROM jsonb_each(changed_keys) WHERE value::bigint > seen), state::text,
            (SELECT state::text FROM app_states WHERE app_name = app),
            (SELECT state::text FROM user_states WHERE (app_name, user_id) = (app, usr))
        INTO keys, own_state, app_state, user_state FROM sessions WHERE (app_name, user_id, id) = (app, usr, sid);
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_append_group(app text, lock_ms integer, users text[], sids text[], expected bigint[], seen bigint[], deltas text[], ids text[], invocations text[], times timestamp without time zone[], payloads text[], OUT numbers bigint[]) RETURNS bigint[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    FOR i IN 1..cardinality(ids) LOOP
        numbers[i] := pgheadroom_try_append(
            app, users[i], sids[i], expected[i], seen[i], deltas[i]::json, ids[i], invocations[i], times[i], payloads[i]
        );
    END LOOP;
END $$;

CREATE FUNCTION public.pgheadroom_bookmark(app text, usr text, sid text, lock_ms integer, expected bigint, rule integer, wanted bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    PERFORM set_config('synchronous_commit', 'off', true);
    PERFORM FROM sessions WHERE (app_name, user_id, id) = (app, usr, sid) AND revision = expected AND unnumbered = 0
        AND (bookmark_rule, bookmark_seq) IS DISTINCT FROM (rule, last_seq) FOR NO KEY UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE sessions SET bookmark_rule = rule, bookmark_seq = last_seq, bookmark_events = wanted
        WHERE (app_name, user_id, id) = (app, usr, sid);
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_count(app text, usr text, sid text) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$
    SELECT count(*) FROM events WHERE (app_name, user_id, session_id) = (app, usr, sid)
$$;

CREATE FUNCTION public.pgheadroom_create(app text, usr text, sid text, lock_ms integer, own_delta json, app_delta json, user_delta json, whole boolean, at timestamp without time zone) RETURNS TABLE(new_revision bigint, app_state text, user_state text)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    INSERT INTO sessions (app_name, user_id, id, state, create_time, update_time)
    VALUES (app, usr, sid, coalesce(own_delta, '{}'), at, at) ON CONFLICT DO NOTHING RETURNING revision INTO new_revision;
    IF FOUND THEN
        PERFORM pgheadroom_share(app, usr, app_delta, user_delta, whole);
        RETURN QUERY SELECT new_revision, a.state::text, u.state::text FROM app_states a, user_states u
        WHERE a.app_name = app AND (u.app_name, u.user_id) = (app, usr);
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_delete(app text, usr text, sid text, lock_ms integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    DELETE FROM sessions WHERE (app_name, user_id, id) = (app, usr, sid);
    RETURN FOUND;
END $$;

CREATE FUNCTION public.pgheadroom_enter(app text, lock_ms integer) RETURNS text
    LANGUAGE sql
    AS $$
    SELECT set_config('pgheadroom.app_name', app, true) || set_config('lock_timeout', lock_ms::text, true)
$$;

CREATE FUNCTION public.pgheadroom_get(app text, usr text, sid text, lock_ms integer, most bigint, since timestamp without time zone) RETURNS TABLE(number bigint, at timestamp without time zone, data text, name text, invocation text, app_state text, user_state text)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    s record;
    first bigint := 0;
    given bigint;
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    SELECT revision, update_time, state, unnumbered INTO s FROM sessions WHERE (app_name, user_id, id) = (app, usr, sid);
    IF NOT FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT s.revision, s.update_time, s.state::text, sid, usr,
        (SELECT state::text FROM app_states WHERE app_name = app),
        (SELECT state::text FROM user_states WHERE (app_name, user_id) = (app, usr));
    IF since IS NOT NULL THEN
        SELECT min(seq) INTO first FROM (
            SELECT seq FROM events WHERE (app_name, user_id, session_id) = (app, usr, sid) AND timestamp >= since
            ORDER BY timestamp DESC
        ) recent;
    END IF;
    since := coalesce(since, '-infinity');
    RETURN QUERY SELECT seq, timestamp, event_data::text, id::text, invocation_id::text, NULL, NULL FROM events
    WHERE (app_name, user_id, session_id) = (app, usr, sid) AND seq >= first AND timestamp >= since
    ORDER BY seq DESC LIMIT most;
    GET DIAGNOSTICS given = ROW_COUNT;
    IF s.unnumbered IS DISTINCT FROM 0 THEN
        first := coalesce(s.unnumbered, pgheadroom_count(app, usr, sid));
        RETURN QUERY SELECT first + 1 - row_number() OVER (ORDER BY timestamp DESC, id DESC),
            timestamp, event_data::text, id::text, invocation_id::text, NULL, NULL FROM events
        WHERE (app_name, user_id, session_id) = (app, usr, sid) AND seq IS NULL AND timestamp >= since
        ORDER BY timestamp DESC, id DESC LIMIT most - given;
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_list(app text, usr text, lock_ms integer, most bigint, after_time timestamp without time zone, after_user text, after_id text) RETURNS TABLE(number bigint, at timestamp without time zone, data text, name text, owner text, app_state text, user_state text)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_custom_plan'
    AS $$
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    RETURN QUERY SELECT s.revision, s.update_time, s.state::text, s.id::text, s.user_id::text,
        CASE WHEN row_number() OVER (ORDER BY s.update_time, s.user_id, s.id) = 1
            THEN (SELECT state::text FROM app_states WHERE app_name = app) END,
        (SELECT u.state::text FROM user_states u WHERE (u.app_name, u.user_id) = (app, s.user_id))
    FROM (
        SELECT * FROM sessions WHERE app_name = app AND (usr IS NULL OR user_id = usr)
            AND (after_time IS NULL OR (update_time, user_id, id) > (after_time, after_user, after_id))
        ORDER BY update_time, user_id, id LIMIT most
    ) s ORDER BY s.update_time, s.user_id, s.id;
END $$;

CREATE FUNCTION public.pgheadroom_lock(app text, usr text, sid text, lock_ms integer, locks_app boolean, locks_user boolean, OUT own_state text, OUT app_state text, OUT user_state text) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    SELECT state INTO own_state FROM sessions WHERE (app_name, user_id, id) = (app, usr, sid) FOR NO KEY UPDATE;
    PERFORM pgheadroom_provide(app, usr, locks_app);
    SELECT state INTO app_state FROM app_states WHERE app_name = app AND locks_app;
    SELECT state INTO user_state FROM user_states
    WHERE (app_name, user_id) = (app, usr) AND locks_user FOR NO KEY UPDATE;
END $$;

CREATE FUNCTION public.pgheadroom_merge(state json, delta json, whole boolean) RETURNS json
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF whole OR json_typeof(state) IS DISTINCT FROM 'object' THEN
        RETURN delta;
    END IF;
    RETURN (
        SELECT json_object_agg(key, coalesce(d.value, s.value) ORDER BY s.ordinality, d.ordinality)
        FROM json_each(state) WITH ORDINALITY s FULL JOIN json_each(delta) WITH ORDINALITY d USING (key)
    );
EXCEPTION WHEN untranslatable_character OR invalid_text_representation OR feature_not_supported THEN
    RAISE 'this state must be merged by the client' USING ERRCODE = 'HR001';
END $$;

CREATE FUNCTION public.pgheadroom_number(budget bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET lock_timeout TO '200ms'
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    place text[];
    s record;
    todo bigint;
    done bigint;
BEGIN
    SELECT number_from INTO place FROM pgheadroom_sessions_schema FOR UPDATE;
    WHILE place IS NOT NULL AND budget > 0 LOOP
        SELECT app_name, user_id, id, unnumbered INTO s FROM sessions
        WHERE (app_name, user_id, id) >= (place[1], place[2], place[3])
        ORDER BY app_name, user_id, id LIMIT 1 FOR NO KEY UPDATE;
        todo := coalesce(s.unnumbered, pgheadroom_count(s.app_name, s.user_id, s.id));
        IF s.unnumbered IS DISTINCT FROM 0 THEN
            UPDATE events e SET seq = todo + 1 - newest.n FROM (
                SELECT ctid, row_number() OVER (ORDER BY timestamp DESC, id DESC) AS n FROM events
                WHERE (app_name, user_id, session_id) = (s.app_name, s.user_id, s.id) AND seq IS NULL
                ORDER BY timestamp DESC, id DESC LIMIT budget
            ) newest WHERE e.ctid = newest.ctid;
            GET DIAGNOSTICS done = ROW_COUNT;
            UPDATE sessions
            SET last_seq = coalesce(last_seq, todo), unnumbered = CASE WHEN done < budget THEN 0 ELSE todo - done END
            WHERE (app_name, user_id, id) = (s.app_name, s.user_id, s.id);
            budget := budget - done;
            EXIT WHEN budget = 0;
        END IF;
        budget := budget - 5;
        SELECT ARRAY[app_name, user_id, id] INTO place FROM sessions
        WHERE (app_name, user_id, id) > (s.app_name, s.user_id, s.id) ORDER BY app_name, user_id, id LIMIT 1;
    END LOOP;
    UPDATE pgheadroom_sessions_schema SET number_from = place;
    RETURN place IS NOT NULL;
END $$;

CREATE FUNCTION public.pgheadroom_page(app text, usr text, lock_ms integer, most bigint, after_user text, after_id text) RETURNS TABLE(number bigint, at timestamp without time zone, data text, name text, owner text, app_state text, user_state text)
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_custom_plan'
    AS $$
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    RETURN QUERY SELECT s.revision, s.update_time, s.state::text, s.id::text, s.user_id::text,
        CASE WHEN row_number() OVER (ORDER BY s.user_id, s.id) = 1
            THEN (SELECT state::text FROM app_states WHERE app_name = app) END,
        (SELECT u.state::text FROM user_states u WHERE (u.app_name, u.user_id) = (app, s.user_id))
    FROM (
        SELECT * FROM sessions WHERE app_name = app AND (usr IS NULL OR user_id = usr)
            AND (after_user IS NULL OR (user_id, id) > (after_user, after_id))
        ORDER BY user_id, id LIMIT most
    ) s ORDER BY s.user_id, s.id;
END $$;

CREATE FUNCTION public.pgheadroom_provide(app text, usr text, locks_app boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO app_states (app_name, state, update_time) SELECT app, '{}', now() AT TIME ZONE 'utc'
    WHERE NOT EXISTS (SELECT FROM app_states WHERE app_name = app) ON CONFLICT DO NOTHING;
    IF locks_app THEN
        PERFORM FROM app_states WHERE app_name = app FOR NO KEY UPDATE;
    END IF;
    INSERT INTO user_states (app_name, user_id, state, update_time) SELECT app, usr, '{}', now() AT TIME ZONE 'utc'
    WHERE NOT EXISTS (SELECT FROM user_states WHERE (app_name, user_id) = (app, usr)) ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION public.pgheadroom_read(app text, usr text, sid text, lock_ms integer, most bigint, since timestamp without time zone, rule integer) RETURNS TABLE(number bigint, at timestamp without time zone, data text, name text, invocation text, app_state text, user_state text, version bigint, bookmark bigint)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    s record;
    first bigint := 0;
    given bigint;
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    SELECT revision, update_time, state, unnumbered, state_version, bookmark_events,
        CASE WHEN bookmark_rule = rule THEN bookmark_seq END AS bookmark_seq
    INTO s FROM sessions WHERE (app_name, user_id, id) = (app, usr, sid);
    IF NOT FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY SELECT s.revision, s.update_time, s.state::text, sid, usr,
        (SELECT state::text FROM app_states WHERE app_name = app),
        (SELECT state::text FROM user_states WHERE (app_name, user_id) = (app, usr)), s.state_version, s.bookmark_seq;
    IF s.bookmark_seq IS NOT NULL THEN
        first := s.bookmark_seq + 1;
    ELSIF since IS NOT NULL THEN
        SELECT min(seq) INTO first FROM (
            SELECT seq FROM events WHERE (app_name, user_id, session_id) = (app, usr, sid) AND timestamp >= since
            ORDER BY timestamp DESC
        ) recent;
    END IF;
    since := coalesce(since, '-infinity');
    RETURN QUERY SELECT seq, timestamp, event_data::text, id::text, invocation_id::text, NULL, NULL, NULL::bigint, NULL::bigint
    FROM events WHERE (app_name, user_id, session_id) = (app, usr, sid) AND seq >= first AND timestamp >= since
    ORDER BY seq DESC LIMIT most;
    GET DIAGNOSTICS given = ROW_COUNT;
    IF s.bookmark_seq IS NOT NULL THEN
        -- One look into the index for each, whatever the planner takes the session's length to be.
        RETURN QUERY SELECT e.seq, e.timestamp, e.event_data::text, e.id::text, e.invocation_id::text,
            NULL, NULL, NULL::bigint, NULL::bigint
        FROM unnest(s.bookmark_events) wanted, LATERAL (
            SELECT * FROM events WHERE (app_name, user_id, session_id) = (app, usr, sid) AND seq <= wanted
            ORDER BY seq DESC LIMIT 1
        ) e WHERE e.seq = wanted;
    ELSIF s.unnumbered IS DISTINCT FROM 0 THEN
        first := coalesce(s.unnumbered, pgheadroom_count(app, usr, sid));
        RETURN QUERY SELECT first + 1 - row_number() OVER (ORDER BY timestamp DESC, id DESC),
            timestamp, event_data::text, id::text, invocation_id::text, NULL, NULL, NULL::bigint, NULL::bigint FROM events
        WHERE (app_name, user_id, session_id) = (app, usr, sid) AND seq IS NULL AND timestamp >= since
        ORDER BY timestamp DESC, id DESC LIMIT most - given;
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_revise() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF (NEW.unnumbered, NEW.state_version, NEW.bookmark_rule, NEW.bookmark_seq)
        IS NOT DISTINCT FROM (OLD.unnumbered, OLD.state_version, OLD.bookmark_rule, OLD.bookmark_seq) THEN
        NEW.revision := OLD.revision + 1;
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION public.pgheadroom_same(a json, b json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    RETURN a::text = b::text OR a::jsonb = b::jsonb;
EXCEPTION WHEN data_exception OR feature_not_supported THEN
    RETURN false;
END $$;

CREATE FUNCTION public.pgheadroom_sequence() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog'
    AS $$
DECLARE
    last bigint;
BEGIN
    PERFORM set_config('search_path', quote_ident(TG_TABLE_SCHEMA), true);
    SELECT last_seq INTO last FROM sessions
    WHERE (app_name, user_id, id) = (NEW.app_name, NEW.user_id, NEW.session_id) FOR NO KEY UPDATE;
    -- An insert that ON CONFLICT is about to skip must not use up a number.
    PERFORM FROM events
    WHERE (id, app_name, user_id, session_id) = (NEW.id, NEW.app_name, NEW.user_id, NEW.session_id);
    IF NOT FOUND THEN
        last := coalesce(last, pgheadroom_count(NEW.app_name, NEW.user_id, NEW.session_id));
        NEW.seq := last + 1;
        UPDATE sessions SET last_seq = NEW.seq, unnumbered = coalesce(unnumbered, last), revision = revision + 1
        WHERE (app_name, user_id, id) = (NEW.app_name, NEW.user_id, NEW.session_id);
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION public.pgheadroom_share(app text, usr text, app_delta json, user_delta json, whole boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pgheadroom_provide(app, usr, app_delta IS NOT NULL);
    IF app_delta IS NOT NULL THEN
        UPDATE app_states SET state = pgheadroom_merge(state::json, app_delta, whole),
            update_time = now() AT TIME ZONE 'utc'
        WHERE app_name = app;
    END IF;
    IF user_delta IS NOT NULL THEN
        UPDATE user_states SET state = pgheadroom_merge(state::json, user_delta, whole),
            update_time = now() AT TIME ZONE 'utc'
        WHERE (app_name, user_id) = (app, usr);
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_try_append(app text, usr text, sid text, expected bigint, seen bigint, delta json, name text, invocation text, at timestamp without time zone, payload text, OUT number bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO events (id, app_name, user_id, session_id, invocation_id, timestamp, event_data, seq)
    SELECT name, app, usr, sid, invocation, at, payload::json, last_seq + 1 FROM sessions
    WHERE (app_name, user_id, id) = (app, usr, sid) AND (revision, state_version) = (expected, seen) AND last_seq IS NOT NULL
        AND at > greatest(create_time, update_time, (
            SELECT timestamp FROM events WHERE (app_name, user_id, session_id) = (app, usr, sid) ORDER BY timestamp DESC LIMIT 1
        ))
    FOR NO KEY UPDATE SKIP LOCKED ON CONFLICT DO NOTHING RETURNING seq INTO number;
    IF NOT FOUND THEN
        RETURN;
    ELSIF delta IS NULL THEN
        UPDATE sessions SET revision = expected + 1, last_seq = number, update_time = at
        WHERE (app_name, user_id, id) = (app, usr, sid);
    ELSE
        UPDATE sessions
        SET revision = expected + 1, last_seq = number, update_time = at, state = pgheadroom_merge(state::json, delta, false)
        WHERE (app_name, user_id, id) = (app, usr, sid);
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_update_state(app text, usr text, sid text, lock_ms integer, own_delta json, app_delta json, user_delta json, whole boolean, keys text[], updater text, call_number bigint, repeats_for double precision) RETURNS TABLE(new_state_version bigint)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
DECLARE
    now_s constant float8 := extract(epoch FROM clock_timestamp());
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    UPDATE sessions SET
        state = CASE WHEN own_delta IS NULL THEN state::json ELSE pgheadroom_merge(state::json, own_delta, whole) END,
        changed_keys = coalesce(changed_keys, '{}')
            || coalesce((SELECT jsonb_object_agg(key, state_version + 1) FROM unnest(keys) key), '{}'),
        updaters = coalesce((SELECT jsonb_object_agg(key, value) FROM jsonb_each(updaters) WHERE (value -> 1)::float8 > now_s), '{}')
            || jsonb_build_object(updater, jsonb_build_array(call_number, now_s + repeats_for)),
        state_version = state_version + 1
    WHERE (app_name, user_id, id) = (app, usr, sid) AND coalesce((updaters -> updater -> 0)::bigint, 0) < call_number
    RETURNING state_version INTO new_state_version;
    IF FOUND THEN
        IF app_delta IS NOT NULL OR user_delta IS NOT NULL THEN
            PERFORM pgheadroom_share(app, usr, app_delta, user_delta, whole);
        END IF;
        RETURN NEXT;
    ELSE
        RETURN QUERY SELECT state_version FROM sessions WHERE (app_name, user_id, id) = (app, usr, sid);
    END IF;
END $$;

CREATE FUNCTION public.pgheadroom_user_state(app text, usr text, lock_ms integer) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    PERFORM pgheadroom_enter(app, lock_ms);
    RETURN (SELECT state::text FROM user_states WHERE (app_name, user_id) = (app, usr));
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.adk_internal_metadata (
    key character varying(128) NOT NULL,
    value character varying(256) NOT NULL
);

CREATE TABLE public.app_states (
    app_name character varying(128) NOT NULL,
    state json NOT NULL,
    update_time timestamp without time zone NOT NULL
);

CREATE TABLE public.events (
    id character varying(128) NOT NULL,
    app_name character varying(128) NOT NULL,
    user_id character varying(128) NOT NULL,
    session_id character varying(128) NOT NULL,
    invocation_id character varying(256) NOT NULL,
    "timestamp" timestamp without time zone NOT NULL,
    event_data json,
    seq bigint
);

CREATE TABLE public.pgheadroom_sessions_schema (
    version integer NOT NULL,
    number_from text[]
);

CREATE TABLE public.sessions (
    app_name character varying(128) NOT NULL,
    user_id character varying(128) NOT NULL,
    id character varying(128) NOT NULL,
    state json NOT NULL,
    create_time timestamp without time zone NOT NULL,
    update_time timestamp without time zone NOT NULL,
    revision bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * (1000000)::numeric))::bigint NOT NULL,
    last_seq bigint DEFAULT 0,
    unnumbered bigint DEFAULT 0,
    state_version bigint DEFAULT 0 NOT NULL,
    changed_keys jsonb,
    updaters jsonb,
    bookmark_rule integer,
    bookmark_seq bigint,
    bookmark_events bigint[]
);

CREATE TABLE public.user_states (
    app_name character varying(128) NOT NULL,
    user_id character varying(128) NOT NULL,
    state json NOT NULL,
    update_time timestamp without time zone NOT NULL
);

INSERT INTO public.adk_internal_metadata (key, value) VALUES ('schema_version', '1');

INSERT INTO public.app_states (app_name, state, update_time) VALUES ('shop', '{ "v" : 1 }', '2026-12-31 14:12:39.312057');

INSERT INTO public.events (id, app_name, user_id, session_id, invocation_id, "timestamp", event_data, seq) VALUES ('1', 'shop', 'ada', 'a', '', '2026-12-31 14:12:39.317336', '{"author": "user"}', 1);
INSERT INTO public.events (id, app_name, user_id, session_id, invocation_id, "timestamp", event_data, seq) VALUES ('2', 'shop', 'ada', 'a', '', '2026-12-31 14:12:39.317342', '{"author": "user"}', 2);
INSERT INTO public.events (id, app_name, user_id, session_id, invocation_id, "timestamp", event_data, seq) VALUES ('3', 'shop', 'ada', 'a', '', '2026-12-31 14:12:39.317344', '{"author": "user"}', 3);

INSERT INTO public.pgheadroom_sessions_schema (version, number_from) VALUES (2, NULL);

INSERT INTO public.sessions (app_name, user_id, id, state, create_time, update_time, revision, last_seq, unnumbered, state_version, changed_keys, updaters, bookmark_rule, bookmark_seq, bookmark_events) VALUES ('shop', 'ada', 'a', '{ "z" : 1, "b" : 1, "paid" : true }', '2026-12-31 14:12:39.311847', '2026-12-31 14:12:39.317344', 1798726359313969, 3, 0, 1, '{"paid": 1}', '{"ab79376ab3326f1a": [1, 1798726419.322586]}', 1, 3, '{3,1}');

INSERT INTO public.user_states (app_name, user_id, state, update_time) VALUES ('shop', 'ada', '{ "n" : "x" }', '2026-12-31 14:12:39.312057');

ALTER TABLE ONLY public.adk_internal_metadata
    ADD CONSTRAINT adk_internal_metadata_pkey PRIMARY KEY (key);

ALTER TABLE ONLY public.app_states
    ADD CONSTRAINT app_states_pkey PRIMARY KEY (app_name);

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id, app_name, user_id, session_id);

ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (app_name, user_id, id);

ALTER TABLE ONLY public.user_states
    ADD CONSTRAINT user_states_pkey PRIMARY KEY (app_name, user_id);

CREATE INDEX idx_events_app_user_session_ts_id ON public.events USING btree (app_name, user_id, session_id, "timestamp" DESC, id DESC);

CREATE INDEX pgheadroom_events_seq ON public.events USING btree (app_name, user_id, session_id, seq);

CREATE TRIGGER pgheadroom_revise BEFORE UPDATE ON public.sessions FOR EACH ROW WHEN ((new.revision = old.revision)) EXECUTE FUNCTION public.pgheadroom_revise();

CREATE TRIGGER pgheadroom_sequence BEFORE INSERT ON public.events FOR EACH ROW WHEN ((new.seq IS NULL)) EXECUTE FUNCTION public.pgheadroom_sequence();

ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_app_name_user_id_session_id_fkey FOREIGN KEY (app_name, user_id, session_id) REFERENCES public.sessions(app_name, user_id, id) ON DELETE CASCADE;

