//! Reading and changing limits over HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{delete, get, put};
use axum::{Json, Router};
use pgheadroom_ledger::{self as ledger, Mode, Rules, Unit};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::keeper::{Admin, Command};
use super::status::Status;
use super::{Admission, Failure, Limit};
use crate::http::Refusal;
use crate::http::auth::{Role, needs};

pub(super) type Shared = State<Arc<Admission>>;

pub(crate) fn router(admission: Arc<Admission>) -> Router {
    let reading = Router::new().route("/v1/limits", get(all)).route("/v1/limits/{name}", get(one));
    let changing = Router::new()
        .route("/v1/limits/{name}", put(change))
        .route("/v1/limits/{name}/holders/{holder}", delete(evict));
    let history = Router::new().route("/v1/history", get(super::history::route));
    let [reading, changing, history] = [reading, changing, history].map(|router| router.with_state(admission.clone()));
    needs(&[Role::Reader, Role::Holder], reading)
        .merge(needs(&[Role::Admin], changing))
        .merge(needs(&[Role::Reader], history))
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        let status = match failure {
            Failure::NoSuchLimit => StatusCode::NOT_FOUND,
            Failure::Invalid(_) => StatusCode::BAD_REQUEST,
            Failure::Refused(ledger::Refusal::Line(_)) => StatusCode::TOO_MANY_REQUESTS,
            Failure::Refused(_) => StatusCode::CONFLICT,
            Failure::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(status, failure.to_string())
    }
}

/// JSON, whatever the request calls it. No body is an empty object.
pub(super) fn body<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Refusal> {
    let bytes = if bytes.trim_ascii().is_empty() { b"{}" } else { bytes };
    serde_json::from_slice(bytes).map_err(|error| Refusal(StatusCode::BAD_REQUEST, error.to_string()))
}

/// Such as `"2s"`, or a number of seconds.
pub(super) fn time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let time = match Value::deserialize(deserializer)? {
        Value::Null => return Ok(None),
        Value::String(text) => humantime::parse_duration(&text).ok(),
        other => other.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
    };
    time.map(Some).ok_or_else(|| serde::de::Error::custom("expected a time, such as \"2s\""))
}

async fn all(State(admission): Shared) -> Result<Json<Value>, Refusal> {
    let limits = futures_util::future::try_join_all(admission.all().iter().map(Limit::status)).await?;
    Ok(Json(json!({ "limits": limits })))
}

async fn one(State(admission): Shared, Path(name): Path<String>) -> Result<Json<Status>, Refusal> {
    Ok(Json(admission.find(&name).await?.status().await?))
}

/// What is left out stays as it is.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    #[serde(default, deserialize_with = "given")]
    max: Option<Option<u32>>,
    mode: Option<Mode>,
    unit: Option<Unit>,
    max_waiting: Option<u32>,
    max_ttl_s: Option<u32>,
}

fn given<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<u32>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

async fn change(State(admission): Shared, Path(name): Path<String>, bytes: Bytes) -> Result<Json<Status>, Refusal> {
    let Change { max, mode, unit, max_waiting, max_ttl_s } = body(&bytes)?;
    let change = move |rules: &mut Rules| {
        *rules = Rules {
            max: max.unwrap_or(rules.max),
            mode: mode.unwrap_or(rules.mode),
            unit: unit.unwrap_or(rules.unit),
            max_waiting: max_waiting.unwrap_or(rules.max_waiting),
            max_ttl_s: max_ttl_s.unwrap_or(rules.max_ttl_s),
        };
    };
    let limit = match admission.find(&name).await {
        Err(Failure::NoSuchLimit) if max.is_some() => {
            let mut rules = Rules::default();
            change(&mut rules);
            admission.create(&name, &rules).await?
        }
        found => found?,
    };
    let status = limit.ask(|sender| Command::Admin(Admin::Configure(Box::new(change)), sender)).await?;
    tracing::info!(limit = name, rules = serde_json::to_string(&status.rules).ok(), "changed a limit");
    Ok(Json(status))
}

async fn evict(
    State(admission): Shared,
    Path((name, holder)): Path<(String, String)>,
) -> Result<Json<Status>, Refusal> {
    let status =
        admission.find(&name).await?.ask(|sender| Command::Admin(Admin::Evict(holder.clone()), sender)).await?;
    tracing::warn!(limit = name, holder, "evicted a holder");
    Ok(Json(status))
}
