//! Getting and listing. Each is one statement, and so one round trip and one snapshot.

use std::time::{Duration, SystemTime};

use pgheadroom_pool::tokio_postgres::Row;
use pgheadroom_pool::tokio_postgres::types::{FromSql, ToSql, Type};

use crate::model::check_time;
use crate::{Error, Key, Page, Revision, Session, State, Store, StoredEvent, Window};

pub(crate) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(crate) fn column<'a, T: FromSql<'a>>(row: &'a Row, name: &str) -> Result<T, Error> {
    row.try_get(name).map_err(Error::of_driver)
}

pub(crate) fn state(row: &Row, name: &str) -> Result<State, Error> {
    State::stored(column(row, name)?)
}

fn session(key: Key, row: &Row, app: &State) -> Result<Session, Error> {
    Ok(Session {
        key,
        state: state(row, "data")?.with_shared(app, &state(row, "user_state")?),
        events: Vec::new(),
        revision: Revision(column(row, "number")?),
        update_time: column(row, "at")?,
    })
}

fn event(row: &Row) -> Result<StoredEvent, Error> {
    Ok(StoredEvent {
        seq: column::<i64>(row, "number")?.max(0).unsigned_abs(),
        id: column(row, "name")?,
        data: column::<Option<&str>>(row, "data")?.unwrap_or("null").to_owned(),
        invocation_id: column::<Option<String>>(row, "invocation")?.unwrap_or_default(),
        timestamp: column(row, "at")?,
    })
}

/// A place in a list: the time from `ORIGIN`, the user and the id.
type Cursor = (Duration, String, String);

fn origin() -> SystemTime {
    SystemTime::UNIX_EPOCH - Duration::from_secs(1 << 36)
}

fn cursor_at(session: &Session) -> String {
    let time = session.update_time.duration_since(origin()).unwrap_or_default();
    serde_json::json!([time.as_micros() as u64, session.key.user_id, session.key.id]).to_string()
}

fn read_cursor(text: &str) -> Result<Cursor, Error> {
    let (micros, user, id) = serde_json::from_str(text).map_err(|_| Error::bad_value("`after` is no page's `next`"))?;
    Ok((Duration::from_micros(micros), user, id))
}

impl Store {
    pub(crate) async fn query(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, Error> {
        self.0.pool.get().await?.query_typed(sql, parameters).await.map_err(Error::of_driver)
    }

    /// A session's state and events as of one instant, or `None` if there is no such session.
    pub async fn get(&self, key: &Key, window: Window) -> Result<Option<Session>, Error> {
        if key.check().is_err() {
            return Ok(None);
        }
        self.run(key, async {
            let most = window.last.map(|count| i64::try_from(count).unwrap_or(i64::MAX));
            let since = window.since.map(check_time).transpose()?;
            let parameters: [Parameter; 6] = [
                (&key.app_name, Type::TEXT),
                (&key.user_id, Type::TEXT),
                (&key.id, Type::TEXT),
                (&self.lock_ms(), Type::INT4),
                (&most, Type::INT8),
                (&since, Type::TIMESTAMP),
            ];
            let rows = self.query("SELECT * FROM pgheadroom_get($1, $2, $3, $4, $5, $6)", &parameters).await?;
            let Some((own, events)) = rows.split_first() else { return Ok(None) };
            let events = events.iter().rev().map(event).collect::<Result<_, _>>()?;
            Ok(Some(Session { events, ..session(key.clone(), own, &state(own, "app_state")?)? }))
        })
        .await
    }

    /// An application's sessions, or one user's, without events. The order is by update time, user and id.
    pub async fn list(&self, app_name: &str, user_id: Option<&str>) -> Result<Vec<Session>, Error> {
        self.sessions(app_name, user_id, None, None).await
    }

    /// Up to `size` sessions of that list, from its start or `after` an earlier page. A session that is written between
    /// two pages moves to its event's timestamp: it may be in both, or, if that is before the cursor, in neither.
    pub async fn list_page(
        &self,
        app_name: &str,
        user_id: Option<&str>,
        size: u32,
        after: Option<&str>,
    ) -> Result<Page, Error> {
        if size == 0 {
            return Err(Error::bad_value("a page's size must be above 0"));
        }
        let after = after.map(read_cursor).transpose()?;
        let mut sessions = self.sessions(app_name, user_id, Some(i64::from(size) + 1), after).await?;
        let has_more = sessions.len() > size as usize;
        sessions.truncate(size as usize);
        Ok(Page { next: sessions.last().filter(|_| has_more).map(cursor_at), sessions })
    }

    async fn sessions(
        &self,
        app_name: &str,
        user_id: Option<&str>,
        most: Option<i64>,
        after: Option<Cursor>,
    ) -> Result<Vec<Session>, Error> {
        if Key::new(app_name, user_id.unwrap_or_default(), "").check().is_err() {
            return Ok(Vec::new());
        }
        self.run(format!("the sessions of {app_name:?}"), async {
            let time = after.as_ref().map(|(time, ..)| check_time(origin() + *time)).transpose()?;
            let (user, id) = after.as_ref().map(|(_, user, id)| (user, id)).unzip();
            let parameters: [Parameter; 7] = [
                (&app_name, Type::TEXT),
                (&user_id, Type::TEXT),
                (&self.lock_ms(), Type::INT4),
                (&most, Type::INT8),
                (&time, Type::TIMESTAMP),
                (&user, Type::TEXT),
                (&id, Type::TEXT),
            ];
            let rows = self.query("SELECT * FROM pgheadroom_list($1, $2, $3, $4, $5, $6, $7)", &parameters).await?;
            let app = rows.first().map(|row| state(row, "app_state")).transpose()?.unwrap_or_default();
            let key =
                |row| Ok::<_, Error>(Key::new(app_name, column::<&str>(row, "owner")?, column::<&str>(row, "name")?));
            rows.iter().map(|row| session(key(row)?, row, &app)).collect()
        })
        .await
    }

    /// What a user's sessions share, without the `user:` prefix.
    pub async fn user_state(&self, app_name: &str, user_id: &str) -> Result<State, Error> {
        if Key::new(app_name, user_id, "").check().is_err() {
            return Ok(State::default());
        }
        self.run(format!("user {user_id:?} in {app_name:?}"), async {
            let parameters: [Parameter; 3] =
                [(&app_name, Type::TEXT), (&user_id, Type::TEXT), (&self.lock_ms(), Type::INT4)];
            let rows = self.query("SELECT pgheadroom_user_state($1, $2, $3) AS state", &parameters).await?;
            rows.first().map_or(Ok(State::default()), |row| state(row, "state"))
        })
        .await
    }
}
