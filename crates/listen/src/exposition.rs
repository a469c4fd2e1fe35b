//! Prometheus' text format.

use std::fmt::Write;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

pub type Labels<'a> = Vec<(&'static str, &'a str)>;

/// A metric's name, its help, and how to read it.
pub type Family<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

#[derive(Default)]
pub struct Exposition(pub String);

impl Exposition {
    /// A counter if its name ends in `_total`, else a gauge. A value that is not known is left out.
    pub fn family<'a>(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (Labels<'a>, Option<f64>)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP pgheadroom_{name} {help}\n# TYPE pgheadroom_{name} {kind}");
        for (labels, value) in samples {
            value.into_iter().for_each(|value| self.sample(name, &labels, value));
        }
    }

    /// Each of `series` has its count for each of `bounds` and beyond them, and its sum.
    pub fn histogram<'a>(
        &mut self,
        name: &str,
        help: &str,
        bounds: &[f64],
        series: impl Iterator<Item = (Labels<'a>, Vec<u64>, f64)>,
    ) {
        let _ = writeln!(self.0, "# HELP pgheadroom_{name} {help}\n# TYPE pgheadroom_{name} histogram");
        for (labels, counts, sum) in series {
            let mut total = 0;
            for (bound, count) in bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]).zip(counts) {
                total += count;
                self.sample(&format!("{name}_bucket"), &[&labels[..], &[("le", &bound)]].concat(), total as f64);
            }
            self.sample(&format!("{name}_sum"), &labels, sum);
            self.sample(&format!("{name}_count"), &labels, total as f64);
        }
    }

    /// This process's own CPU and, on Linux, its memory.
    pub fn process(&mut self) {
        let cpu = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let resident = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
        let figures = [
            ("cpu_seconds_total", "counter", Some(cpu.tv_sec as f64 + cpu.tv_nsec as f64 / 1e9)),
            ("resident_memory_bytes", "gauge", resident.map(|kib| kib * 1024.0)),
        ];
        for (name, kind, value) in figures.into_iter().filter_map(|(name, kind, value)| Some((name, kind, value?))) {
            let _ = writeln!(
                self.0,
                "# HELP process_{name} Of this process.\n# TYPE process_{name} {kind}\nprocess_{name} {value}"
            );
        }
    }

    fn sample(&mut self, name: &str, labels: &[(&str, &str)], value: f64) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels: Vec<String> = labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.0, "pgheadroom_{name}{labels} {value}");
    }
}

pub fn flag(holds: bool) -> Option<f64> {
    Some(u8::from(holds).into())
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], self.0).into_response()
    }
}
