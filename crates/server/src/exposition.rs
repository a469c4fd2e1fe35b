//! Prometheus' text format.

use std::fmt::Write;

pub(crate) type Labels<'a> = Vec<(&'static str, &'a str)>;

#[derive(Default)]
pub(crate) struct Exposition(pub(crate) String);

impl Exposition {
    /// A counter if its name ends in `_total`, else a gauge. A value that is not known is left out.
    pub(crate) fn family<'a>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a>, Option<f64>)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP pgheadroom_{name} {help}\n# TYPE pgheadroom_{name} {kind}");
        for (labels, value) in samples {
            value.into_iter().for_each(|value| self.sample(name, &labels, value));
        }
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: f64) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels: Vec<String> = labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.0, "pgheadroom_{name}{labels} {value}");
    }
}

pub(crate) fn flag(holds: bool) -> Option<f64> {
    Some(u8::from(holds).into())
}
