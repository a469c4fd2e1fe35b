//! Pieces of text that know where they stand.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use pgheadroom_budget::{Fact, Login, Source};

/// One setting's text. A part that was not read, such as a key of an absent Secret, is a marker from [`unread`].
#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub(crate) text: Rc<str>,
    pub(crate) source: Source,
    /// It is a default, which something that was not read may override.
    pub(crate) assumed: bool,
}

/// Stands for text kept in `place`. It has none of a URL's punctuation, so the rest of a URL can still be read.
pub(crate) fn unread(place: &str) -> String {
    Login::unread(&place.replace(|c: char| !c.is_alphanumeric(), "_")).to_string()
}

pub(crate) fn is_unread(text: &str) -> bool {
    text.contains('\0')
}

/// A whole number as people and templates write one: `20`, ` 20 `, `+20`, `20.0`, `1e+06`, `1_000`.
pub(crate) fn whole_number(text: &str) -> Option<i64> {
    let number: f64 = text.trim().trim_matches(['"', '\'']).replace('_', "").parse().ok()?;
    (number.fract() == 0.0 && number.abs() <= f64::from(u32::MAX)).then_some(number as i64)
}

impl Value {
    pub(crate) fn new(text: impl Into<Rc<str>>, source: &Source) -> Self {
        Self { text: text.into(), source: source.clone(), assumed: false }
    }

    pub(crate) fn with_text(&self, text: &str) -> Self {
        Self { text: text.into(), ..self.clone() }
    }

    pub(crate) fn is_unread(&self) -> bool {
        is_unread(&self.text)
    }

    /// The value as a count, or as an unknown one of at least `least`.
    pub(crate) fn count(&self, least: u64, name: impl Into<Cow<'static, str>>) -> Fact {
        let name = name.into();
        match whole_number(&self.text).and_then(|n| u64::try_from(n).ok()) {
            Some(n) if self.assumed => Fact::assumed(n, &self.source, name),
            Some(n) => Fact::read(n, &self.source, name),
            None if self.is_unread() => Fact::unknown(least, &self.source, format!("{name} is set outside the input")),
            None => Fact::unknown(least, &self.source, format!("{name} is not a whole number")),
        }
    }
}

/// The content of a file, on disk or inside a ConfigMap or Secret.
#[derive(Clone, Debug)]
pub(crate) struct Text {
    /// Its path as given, or as mounted in a container.
    pub(crate) name: String,
    pub(crate) content: Rc<str>,
    /// Where its first line stands.
    pub(crate) start: Source,
    /// Its lines are lines of `start.file`; not so in base64 or a quoted string.
    pub(crate) verbatim: bool,
    /// The canonical path, if it is a file on disk.
    pub(crate) path: Option<PathBuf>,
}

impl Text {
    pub(crate) fn file_name(&self) -> &str {
        file_name(&self.name)
    }

    pub(crate) fn extension(&self) -> String {
        self.file_name().rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).unwrap_or_default()
    }

    pub(crate) fn folder(&self) -> Option<&Path> {
        self.path.as_deref()?.parent()
    }

    /// Where its line `line`, counted from 1, stands.
    pub(crate) fn at(&self, line: usize) -> Source {
        let offset = if self.verbatim { u32::try_from(line.saturating_sub(1)).unwrap_or(u32::MAX) } else { 0 };
        Source { line: self.start.line.map(|first| first.saturating_add(offset)), ..self.start.clone() }
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = (Source, &str)> {
        self.content.lines().enumerate().map(|(index, line)| (self.at(index + 1), line.trim()))
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
