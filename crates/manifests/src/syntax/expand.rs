//! Variables in text, in the three notations that the files use.

use crate::value::{Value, unread};

const MAX_NESTING: usize = 16;
/// A value that grows past this is no setting of ours, and counts as not read.
const MAX_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// `$(NAME)`; left as it is when there is no such variable.
    Kubernetes,
    /// `$NAME`, `${NAME}`, `${NAME:-default}` and their kin, as in a shell and in Compose.
    Shell,
    /// `${NAME}` and `${NAME:default}`.
    Spring,
}

pub(crate) type Lookup<'a> = &'a mut dyn FnMut(&str) -> Option<Value>;

/// Replaces the variables in `value`. One that has neither a value nor a default becomes an [`unread`] marker. When
/// the whole text is one variable, the result points at where that was set.
pub(crate) fn expand(value: &Value, syntax: Syntax, lookup: Lookup<'_>) -> Value {
    expand_nested(value, syntax, lookup, 0)
}

fn expand_nested(value: &Value, syntax: Syntax, lookup: Lookup<'_>, depth: usize) -> Value {
    if !value.text.contains('$') {
        return value.clone();
    }
    let (mut rest, mut out, mut assumed) = (&*value.text, String::new(), value.assumed);
    while let Some(at) = rest.find('$') {
        if depth > MAX_NESTING || out.len() + rest.len() > MAX_BYTES {
            return value.with_text(&unread("too much to expand"));
        }
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        if syntax != Syntax::Spring && rest.starts_with("$$") {
            out.push('$');
            rest = &rest[2..];
            continue;
        }
        let found = reference(rest, syntax)
            .and_then(|(inner, length)| Some((resolve(inner, value, syntax, &mut *lookup, depth)?, length)));
        match found {
            Some((part, length)) if length == value.text.len() => return part,
            Some((part, length)) => {
                assumed |= part.assumed;
                out.push_str(&part.text);
                rest = &rest[length..];
            }
            None => {
                out.push('$');
                rest = &rest[1..];
            }
        }
    }
    Value { assumed, ..value.with_text(&(out + rest)) }
}

fn name_length(text: &str) -> usize {
    text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len())
}

/// What stands inside the reference at the start of `text`, and the reference's length.
fn reference(text: &str, syntax: Syntax) -> Option<(&str, usize)> {
    let (open, close) = if syntax == Syntax::Kubernetes { ('(', ')') } else { ('{', '}') };
    if !text[1..].starts_with(open) {
        let length = name_length(&text[1..]);
        let named = syntax == Syntax::Shell && length > 0 && !text[1..].starts_with(|c: char| c.is_ascii_digit());
        return named.then(|| (&text[1..=length], length + 1));
    }
    let mut depth = 0;
    let (end, _) = text.char_indices().find(|(_, c)| {
        depth += i32::from(*c == open) - i32::from(*c == close);
        *c == close && depth == 0
    })?;
    Some((&text[2..end], end + 1))
}

fn resolve(inner: &str, at: &Value, syntax: Syntax, lookup: Lookup<'_>, depth: usize) -> Option<Value> {
    let (name, operation) = match syntax {
        Syntax::Kubernetes => return lookup(inner),
        Syntax::Shell => inner.split_at(name_length(inner)),
        Syntax::Spring => inner.split_at(inner.find(':').unwrap_or(inner.len())),
    };
    let mut found = lookup(name.trim());
    let operand = match (syntax, operation.strip_prefix(':')) {
        (Syntax::Spring, default) => default,
        (_, after_colon) => {
            if after_colon.is_some() {
                found = found.filter(|found| !found.text.is_empty());
            }
            let operation = after_colon.unwrap_or(operation);
            match operation.strip_prefix('+') {
                Some(other) => Some(if found.take().is_some() { other } else { "" }),
                None => operation.strip_prefix(['-', '=']),
            }
        }
    };
    Some(found.unwrap_or_else(|| match operand {
        Some(default) => expand_nested(&at.with_text(default), syntax, lookup, depth + 1),
        None => at.with_text(&unread(name)),
    }))
}
