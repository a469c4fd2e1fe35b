//! Rails' `database.yml`, with as much of its ERB as reads variables.

use pgheadroom_budget::{Count, Fact};

use super::{Found, Placeholders, libraries, pools};
use crate::error::Result;
use crate::syntax::address::{self, Address};
use crate::syntax::yaml::{self, Node};
use crate::value::{Text, Value, unread};

pub(super) struct DatabaseYml {
    root: Option<Node>,
    /// The Ruby of each `<%= … %>`, which the tree has as `__erbN__`.
    expressions: Vec<String>,
    /// It has `<% if … %>` or the like, of which every branch was kept.
    branches: bool,
}

pub(super) fn is_config_file(text: &Text) -> bool {
    regex!(r"^database\.ya?ml(\.erb)?$").is_match(text.file_name())
        && !regex!(r#"(?m)^"?(apiVersion|services)"?:"#).is_match(&text.content)
}

pub(super) fn parse(text: &Text) -> Result<DatabaseYml> {
    let (mut expressions, mut branches) = (Vec::new(), false);
    let content = regex!(r"(?s)<%(=?)(.*?)-?%>").replace_all(&text.content, |tag: &regex::Captures<'_>| {
        let lines = "\n".repeat(tag[2].matches('\n').count());
        if tag[1].is_empty() {
            branches |= !tag[2].starts_with('#');
            return lines;
        }
        expressions.push(tag[2].trim().to_owned());
        format!("__erb{}__{lines}", expressions.len() - 1)
    });
    // A tag on a line of its own writes YAML that cannot be known.
    let content = regex!(r"(?m)^[ \t]*__erb\d+__[ \t\r]*$").replace_all(&content, "");
    let root = yaml::parse(&Text { content: (*content).into(), ..text.clone() })?.into_iter().next();
    Ok(DatabaseYml { root, expressions, branches })
}

impl DatabaseYml {
    pub(super) fn pools(&self, placeholders: &mut Placeholders<'_>) -> Vec<Found> {
        let environment = placeholders.env.first(&["RAILS_ENV", "RACK_ENV"]).filter(|(_, name)| !name.is_unread());
        let environment = environment.map_or("production", |(_, name)| &name.text);
        let Some(section) = self.root.as_ref().and_then(|root| root.entry(environment).or(root.get("default"))) else {
            return Vec::new();
        };
        let entries = section.as_entries();
        let several = !entries.is_empty() && entries.iter().all(|(_, entry)| entry.is_map());
        let mut entries = if several { entries } else { vec![("primary", section)] };
        entries.sort_by_key(|(name, _)| *name != "primary");
        let mut found: Vec<Found> = Vec::new();
        for (at, (name, entry)) in entries.into_iter().enumerate() {
            let Some(mut pool) = self.pool(name, entry, at == 0, placeholders) else { continue };
            // Entries that share one line through an anchor change together.
            pool.follows_main = found.first().is_some_and(|main| main.size.source == pool.size.source);
            found.push(pool);
        }
        found
    }

    fn pool(&self, name: &str, entry: &Node, first: bool, placeholders: &mut Placeholders<'_>) -> Option<Found> {
        let mut get = |key: &str| {
            Some(self.fill(&entry.get(key)?.as_value()?, placeholders)).filter(|value| !value.text.is_empty())
        };
        let (adapter, own_url, host, port) = (get("adapter"), get("url"), get("host"), get("port"));
        let (database, user) = (get("database"), get("username"));
        let stated = ["max_connections", "pool"].into_iter().find_map(|key| Some((key, get(key)?)));

        let variable = format!("{}_DATABASE_URL", name.to_uppercase());
        let variables = std::iter::once(&*variable).chain(first.then_some("DATABASE_URL"));
        let url = own_url.or_else(|| variables.into_iter().find_map(|variable| placeholders.variable(variable)));
        let parsed = url.as_ref().and_then(|url| address::parse(&url.text));
        let postgres = |adapter: &Value| adapter.is_unread() || adapter.text.contains("postg");
        if parsed.is_none()
            && (url.as_ref().is_some_and(|url| !url.is_unread()) || !adapter.as_ref().is_none_or(postgres))
        {
            return None;
        }

        let text = |value: Option<Value>| value.map(|value| value.text.to_string());
        let parts = Address {
            any_engine: false,
            host: None,
            port: text(port).and_then(|port| port.parse().ok()),
            database: text(database),
            user: text(user),
        };
        let host = host.or_else(|| placeholders.variable("PGHOST"));
        let in_file = host.as_ref().map(|host| Address::of_host(&host.text)).unwrap_or_default().or(&parts);
        let address = parsed.as_ref().map(|url| url.address.clone()).unwrap_or_default().or(&in_file);

        let in_url =
            parsed.as_ref().zip(url.as_ref()).and_then(|(parsed, url)| pools::size_in(parsed, ("its URL", url)));
        let size = in_url.or(stated.map(|(key, value)| pools::size((key, &value)))).or_else(|| {
            let unlimited = entry.entry("max_connections")?;
            Some(Fact::read(0, &unlimited.source, "an empty max_connections").with(Count::UNBOUNDED))
        });
        let size = size.or_else(|| Some(libraries::named("rails")?.default_size(&entry.source, None)))?;
        let size = if self.branches { size.doubted() } else { size };
        let at = url.as_ref().or(host.as_ref()).map_or(&entry.source, |value| &value.source);
        Some(Found { replica: entry.is_true("replica"), ..Found::new(name, at, address, size) })
    }

    fn fill(&self, value: &Value, placeholders: &mut Placeholders<'_>) -> Value {
        let mut evaluate = |tag: &regex::Captures<'_>| {
            let ruby = tag[1].parse().ok().and_then(|at: usize| self.expressions.get(at));
            evaluate(ruby.map_or("", String::as_str), value, placeholders, 0).unwrap_or_else(|| value.with_text(""))
        };
        let tag = regex!(r"__erb(\d+)__");
        match tag.captures(&value.text).filter(|whole| whole[0].len() == value.text.len()) {
            Some(whole) => evaluate(&whole),
            None => value
                .with_text(&tag.replace_all(&value.text, |tag: &regex::Captures<'_>| evaluate(tag).text.to_string())),
        }
    }
}

/// Literals, `ENV["X"]`, `ENV.fetch` with its default, and `||` between them. `None` is Ruby's `nil`, and anything
/// else counts as not read.
fn evaluate(ruby: &str, at: &Value, placeholders: &mut Placeholders<'_>, depth: usize) -> Option<Value> {
    let ruby = regex!(r"&?\.(?:to_i|to_s|to_json|presence|strip)\b").replace_all(ruby, "");
    let ruby = ruby.trim();
    let unreadable = || Some(at.with_text(&unread(ruby)));
    if depth > 8 {
        return unreadable();
    }
    if let Some(literal) = regex!(r#"^(?:(-?\d+)|"([^"\#]*)"|'([^']*)')$"#).captures(ruby) {
        return literal.iter().skip(1).flatten().next().map(|text| at.with_text(text.as_str()));
    }
    let forms = [
        regex!(r#"(?s)^ENV\[\s*["'](\w+)["']\s*\](?:\s*\|\|(.+))?$"#),
        regex!(r#"(?s)^ENV\.fetch\(\s*["'](\w+)["']\s*\)(?:\s*\{(.*)\})?$"#),
        regex!(r#"(?s)^ENV\.fetch\(\s*["'](\w+)["']\s*,(.+)\)$"#),
    ];
    if let Some(read) = forms.iter().find_map(|form| form.captures(ruby)) {
        let mut doubt = false;
        let set = placeholders.variable(&read[1]).or_else(|| placeholders.absent(&read[1], at, &mut doubt));
        return set.or_else(|| match read.get(2) {
            Some(default) => evaluate(default.as_str(), at, placeholders, depth + 1)
                .map(|value| Value { assumed: value.assumed || doubt, ..value }),
            None => Some(at.with_text(&unread(&read[1]))).filter(|_| doubt),
        });
    }
    match regex!(r"(?s)^(?:Integer)?\((.*)\)$").captures(ruby) {
        Some(inner) => evaluate(&inner[1], at, placeholders, depth + 1),
        None if ruby == "nil" => None,
        None => unreadable(),
    }
}
