//! The content of ConfigMaps and Secrets.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use base64::Engine;
use pgheadroom_budget::{Finding, Source};

use super::objects::{Kind, duplicate};
use crate::error::Result;
use crate::syntax::yaml::Node;
use crate::value::{Text, unread};
use crate::workload::Name;

pub(super) type Entries = BTreeMap<Rc<str>, Text>;

/// Its kind, namespace and name.
type Key = (Kind, Option<Rc<str>>, Rc<str>);

struct Data {
    entries: Entries,
    source: Source,
    /// Where it was defined differently before. That is reported once, and only if something uses it.
    rival: Cell<Option<Source>>,
}

#[derive(Default)]
pub(super) struct Store {
    /// Those without a namespace go wherever they are installed, so they serve any.
    all: HashMap<Key, Data>,
}

impl Store {
    pub(super) fn add_object(&mut self, kind: Kind, namespace: Option<Rc<str>>, name: &str, node: &Node) -> Result<()> {
        let mut entries = Entries::new();
        for section in ["data", "stringData"] {
            for (key, value) in node.map(section)?.map(Node::as_entries).unwrap_or_default() {
                let Some(mut text) = value.as_text(key) else { continue };
                if text.content.starts_with("ENC[") {
                    text.content = unread(&format!("{name} {key}")).into();
                } else if kind == Kind::Secret && section == "data" {
                    text = decoded(text, name);
                }
                entries.insert(key.into(), text);
            }
        }
        self.insert(kind, namespace, name, entries, &node.source, false);
        Ok(())
    }

    /// With `overlay`, the entries are meant to go over earlier ones.
    pub(super) fn insert(
        &mut self,
        kind: Kind,
        namespace: Option<Rc<str>>,
        name: &str,
        mut entries: Entries,
        source: &Source,
        overlay: bool,
    ) {
        let key = (kind, namespace, name.into());
        let mut rival = None;
        match self.all.remove(&key) {
            Some(earlier) if overlay => entries = earlier.entries.into_iter().chain(entries).collect(),
            Some(earlier) => {
                let contents = |entries: &Entries| {
                    entries.iter().map(|(key, text)| (key.clone(), text.content.clone())).collect::<Vec<_>>()
                };
                rival = (contents(&earlier.entries) != contents(&entries))
                    .then_some(earlier.source)
                    .or(earlier.rival.take());
            }
            None => {}
        }
        self.all.insert(key, Data { entries, source: source.clone(), rival: Cell::new(rival) });
    }

    pub(super) fn remove(&mut self, kind: Kind, namespace: Option<Rc<str>>, name: &str) {
        self.all.remove(&(kind, namespace, name.into()));
    }

    pub(super) fn contains(&self, kind: Kind, name: &Name) -> bool {
        self.find(kind, name).is_some()
    }

    fn find(&self, kind: Kind, name: &Name) -> Option<&Data> {
        let within = |namespace: Option<&Rc<str>>| self.all.get(&(kind, namespace.cloned(), name.name.clone()));
        within(Some(&name.namespace)).or_else(|| within(None))
    }

    pub(super) fn get(&self, kind: Kind, name: &Name, findings: &mut Vec<Finding>) -> Option<&Entries> {
        let data = self.find(kind, name)?;
        findings
            .extend(data.rival.take().map(|rival| duplicate(&format!("{kind:?} {}", name.id()), &rival, &data.source)));
        Some(&data.entries)
    }
}

/// What is not base64 is a placeholder for something that is filled in later, so it counts as not read.
fn decoded(text: Text, secret: &str) -> Text {
    let encoded: String = text.content.split_whitespace().collect();
    let content = match base64::engine::general_purpose::STANDARD.decode(encoded) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) => unread(&format!("{secret} {}", text.name)),
    };
    Text { content: content.into(), verbatim: false, ..text }
}
