//! YAML and JSON as a tree in which every node knows its line.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle};
use pgheadroom_budget::{Fact, Source};

use crate::error::{Error, Result};
use crate::value::{Text, Value, whole_number};

const MAX_DEPTH: usize = 100;
/// Aliases may repeat this many bytes, plus ten times the size of the file.
const MAX_REPEATED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) source: Source,
    pub(crate) content: Content,
}

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    Scalar {
        text: Rc<str>,
        block: bool,
    },
    List(Rc<[Node]>),
    /// Merged entries come first, and of two with one key the later counts.
    Map(Rc<[(Rc<str>, Node)]>),
}

impl Node {
    pub(crate) fn scalar(text: &str, source: &Source) -> Self {
        Self { source: source.clone(), content: Content::Scalar { text: text.into(), block: false } }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    pub(crate) fn is_map(&self) -> bool {
        matches!(self.content, Content::Map(_))
    }

    /// The entry for `key`, even if it is null.
    pub(crate) fn entry(&self, key: &str) -> Option<&Self> {
        let Content::Map(entries) = &self.content else { return None };
        entries.iter().rev().find(|(name, _)| &**name == key).map(|(_, node)| node)
    }

    /// The node at a dotted path, unless it is null.
    pub(crate) fn get(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::entry).filter(|node| !node.is_null())
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    pub(crate) fn str(&self, path: &str) -> Option<&str> {
        self.get(path)?.as_str()
    }

    pub(crate) fn as_bool(&self) -> Option<bool> {
        match self.as_str()?.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }

    pub(crate) fn is_true(&self, path: &str) -> bool {
        self.get(path).and_then(Self::as_bool) == Some(true)
    }

    pub(crate) fn as_value(&self) -> Option<Value> {
        let Content::Scalar { text, .. } = &self.content else { return None };
        Some(Value::new(text.clone(), &self.source))
    }

    /// The scalar as the content of a file called `name`.
    pub(crate) fn as_text(&self, name: &str) -> Option<Text> {
        let Content::Scalar { text, block } = &self.content else { return None };
        Some(Text {
            name: name.to_owned(),
            content: text.clone(),
            start: self.source.clone(),
            verbatim: *block,
            path: None,
        })
    }

    pub(crate) fn as_list(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub(crate) fn items(&self, path: &str) -> &[Self] {
        self.get(path).map_or(&[], Self::as_list)
    }

    /// The items of a list, or the node itself where one item may stand for a list.
    pub(crate) fn one_or_many(&self) -> &[Self] {
        match &self.content {
            Content::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Each key once, in order.
    pub(crate) fn as_entries(&self) -> Vec<(&str, &Self)> {
        let Content::Map(entries) = &self.content else { return Vec::new() };
        let mut seen = HashSet::new();
        let mut unique: Vec<_> =
            entries.iter().rev().filter(|(key, _)| seen.insert(key)).map(|(key, node)| (&**key, node)).collect();
        unique.reverse();
        unique
    }

    pub(crate) fn entries(&self, path: &str) -> Vec<(&str, &Self)> {
        self.get(path).map(Self::as_entries).unwrap_or_default()
    }

    /// Like [`get`](Self::get), where anything but a mapping is an error.
    pub(crate) fn map(&self, path: &str) -> Result<Option<&Self>> {
        self.shaped(path, "a mapping", Self::is_map)
    }

    /// Like [`items`](Self::items), where anything but a list is an error.
    pub(crate) fn list(&self, path: &str) -> Result<&[Self]> {
        Ok(self.shaped(path, "a list", |node| matches!(node.content, Content::List(_)))?.map_or(&[], Self::as_list))
    }

    fn shaped(&self, path: &str, shape: &str, test: fn(&Self) -> bool) -> Result<Option<&Self>> {
        match self.get(path) {
            Some(node) if !test(node) => Err(Error::new(&node.source, format!("`{path}` must be {shape}"))),
            node => Ok(node),
        }
    }

    /// The count at `path`, named by the path's last key.
    pub(crate) fn count(&self, path: &'static str) -> Result<Option<Fact>> {
        let Some(node) = self.get(path) else { return Ok(None) };
        let key = path.rsplit('.').next().unwrap_or(path);
        match node.as_str().and_then(whole_number).and_then(|n| u64::try_from(n).ok()) {
            Some(n) => Ok(Some(Fact::read(n, &node.source, key))),
            None => Err(Error::new(&node.source, format!("`{key}` must be a whole number from 0 to {}", u32::MAX))),
        }
    }

    /// Equal but for where they stand and the order of keys.
    pub(crate) fn same_as(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Content::List(a), Content::List(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.same_as(b))
            }
            (Content::Map(_), Content::Map(_)) => {
                let (a, b): (_, HashMap<_, _>) = (self.as_entries(), other.as_entries().into_iter().collect());
                a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| a.same_as(b)))
            }
            (Content::Scalar { text: a, .. }, Content::Scalar { text: b, .. }) => a == b,
            _ => self.is_null() && other.is_null(),
        }
    }
}

/// Every document of a file that is not empty.
pub(crate) fn parse(text: &Text) -> Result<Vec<Node>> {
    let mut documents = Vec::new();
    stream(text, false, &mut |document| documents.push(document))?;
    Ok(documents)
}

/// Hands over each document as it ends. With `split_lists`, each of a Kubernetes list's `items` is a document too, so
/// that a cluster dump is never held whole.
pub(crate) fn stream(text: &Text, split_lists: bool, emit: &mut dyn FnMut(Node)) -> Result<()> {
    let allowance = MAX_REPEATED_BYTES + 10 * text.content.len();
    let mut builder = Builder { open: Vec::new(), anchors: HashMap::new(), allowance, split_lists, emit };
    for event in Parser::new_from_str(&text.content) {
        let (event, span) = event.map_err(|error| {
            let message = format!("not valid YAML or JSON at column {}: {}", error.marker().col() + 1, error.info());
            Error::new(&text.at(error.marker().line()), message)
        })?;
        builder.event(event, text.at(span.start.line()))?;
    }
    Ok(())
}

/// A finished node, with the size that it would have if its aliases were copies.
#[derive(Clone)]
struct Built {
    node: Node,
    bytes: usize,
    depth: usize,
}

struct Open {
    source: Source,
    anchor: usize,
    is_map: bool,
    /// For a mapping, keys and values in turn.
    children: Vec<Node>,
    bytes: usize,
    depth: usize,
}

struct Builder<'a> {
    open: Vec<Open>,
    anchors: HashMap<usize, Built>,
    allowance: usize,
    split_lists: bool,
    emit: &'a mut dyn FnMut(Node),
}

impl Builder<'_> {
    fn event(&mut self, event: Event<'_>, source: Source) -> Result<()> {
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let content = match (style, &*value) {
                    (ScalarStyle::Plain { .. }, "" | "~" | "null" | "Null" | "NULL") => Content::Null,
                    _ => Content::Scalar { text: (*value).into(), block: matches!(style, ScalarStyle::Literal { .. }) },
                };
                self.add(Built { node: Node { source, content }, bytes: value.len() + 1, depth: 0 }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => self.start(source, anchor_id, false),
            Event::MappingStart { anchor_id, .. } => self.start(source, anchor_id, true),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(open) = self.open.pop() else { return Ok(()) };
                let content = if open.is_map { mapping(open.children)? } else { Content::List(open.children.into()) };
                let node = Node { source: open.source, content };
                self.add(Built { node, bytes: open.bytes, depth: open.depth + 1 }, open.anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let built = self.anchors.get(&anchor_id).cloned();
                let built = built.ok_or_else(|| Error::new(&source, "an alias refers to a node that contains it"))?;
                self.allowance = (self.allowance.checked_sub(built.bytes)).ok_or_else(|| {
                    Error::new(&source, "aliases repeat more than the limit of 16 MiB plus ten times the file's size")
                })?;
                self.check_depth(built.depth, &source)?;
                self.add(built, 0)
            }
            _ => Ok(()),
        }
    }

    fn check_depth(&self, more: usize, source: &Source) -> Result<()> {
        if self.open.len() + more > MAX_DEPTH {
            return Err(Error::new(source, format!("nested deeper than the limit of {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    fn start(&mut self, source: Source, anchor: usize, is_map: bool) -> Result<()> {
        self.check_depth(1, &source)?;
        self.open.push(Open { source, anchor, is_map, children: Vec::new(), bytes: 1, depth: 0 });
        Ok(())
    }

    fn in_list_of_objects(&self) -> bool {
        match &self.open[..] {
            [list] => !list.is_map,
            [root, list] => root.is_map && !list.is_map && root.children.last().and_then(Node::as_str) == Some("items"),
            _ => false,
        }
    }

    fn add(&mut self, built: Built, anchor: usize) -> Result<()> {
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        let split = self.split_lists && self.in_list_of_objects();
        match self.open.last_mut().filter(|_| !split) {
            Some(parent) => {
                parent.bytes = parent.bytes.saturating_add(built.bytes);
                parent.depth = parent.depth.max(built.depth);
                parent.children.push(built.node);
            }
            None if built.node.is_null() => {}
            None => (self.emit)(built.node),
        }
        Ok(())
    }
}

fn mapping(children: Vec<Node>) -> Result<Content> {
    let (mut merged, mut own) = (Vec::new(), Vec::with_capacity(children.len() / 2));
    let mut children = children.into_iter();
    while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
        let name = match key.content {
            Content::Scalar { text, .. } => text,
            Content::Null => "null".into(),
            _ => return Err(Error::new(&key.source, "a key must be text, not a list or a mapping")),
        };
        // Files that are joined with `cat` become one object, in which only the last would count.
        if &*name == "apiVersion" && own.iter().any(|(earlier, _)| *earlier == name) {
            return Err(Error::new(&key.source, "a second `apiVersion` in one object: put `---` between the two"));
        }
        if &*name != "<<" {
            if value.is_map() || value.is_null() {
                value.source = key.source;
            }
            own.push((name, value));
            continue;
        }
        // Of several merged mappings the first counts, so it goes last.
        for from in value.one_or_many().iter().rev() {
            let Content::Map(entries) = &from.content else {
                return Err(Error::new(&key.source, "`<<` must merge a mapping or a list of mappings"));
            };
            merged.extend(entries.iter().cloned());
        }
    }
    merged.append(&mut own);
    Ok(Content::Map(merged.into()))
}
