//! An SQLAlchemy engine.

use serde_json::json;

use crate::subject::{ACQUIRE_TIMEOUT_S, LIFETIME_S};
use crate::text::comment;
use crate::{Error, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Psycopg,
    Psycopg2,
    Asyncpg,
}

pub fn sqlalchemy(subject: &Subject, driver: Driver) -> Result<String, Error> {
    let (size, why) = subject.pool()?;
    let statements = subject.statements().filter(|_| driver != Driver::Psycopg2);
    let unnamed = statements.as_ref().is_some_and(|statements| !statements.named);
    let header: Vec<String> =
        [subject.title("An SQLAlchemy engine"), why].into_iter().chain(statements.map(|it| it.why)).collect();
    // A JSON string is a Python string.
    let name = json!(subject.application_name());
    let mut arguments = match driver {
        Driver::Asyncpg => {
            vec![format!(r#""server_settings": {{"application_name": {name}}}"#), r#""timeout": 5"#.to_owned()]
        }
        _ => vec![
            format!(r#""application_name": {name}"#),
            r#""connect_timeout": 5"#.to_owned(),
            r#""keepalives_idle": 120"#.to_owned(),
        ],
    };
    let (scheme, create, import, off): (_, _, _, &[&str]) = match driver {
        Driver::Psycopg => ("psycopg", "create_engine", "create_engine, make_url", &[r#""prepare_threshold": None"#]),
        Driver::Psycopg2 => ("psycopg2", "create_engine", "create_engine, make_url", &[]),
        Driver::Asyncpg => (
            "asyncpg",
            "create_async_engine",
            "make_url\nfrom sqlalchemy.ext.asyncio import create_async_engine",
            &[
                r#""statement_cache_size": 0"#,
                r#""prepared_statement_cache_size": 0"#,
                r#""prepared_statement_name_func": lambda: """#,
            ],
        ),
    };
    arguments.extend(off.iter().filter(|_| unnamed).map(|argument| (*argument).to_owned()));
    let arguments: String = arguments.iter().map(|argument| format!("        {argument},\n")).collect();
    Ok(format!(
        r#"{}import os

from sqlalchemy import {import}

engine = {create}(
    make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+{scheme}"),
    pool_size={size},
    max_overflow=0,  # The default of 10 comes on top of pool_size.
    pool_timeout={ACQUIRE_TIMEOUT_S},
    pool_recycle={LIFETIME_S},
    pool_pre_ping=True,
    connect_args={{
{arguments}    }},
)
"#,
        comment("#", &header)
    ))
}
