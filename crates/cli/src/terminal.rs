//! Text for a terminal. Colour only repeats what the words and shapes say, and is dropped in a pipe.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const DOUBT: Style = AnsiColor::Yellow.on_default().bold();

/// Text from outside, with whatever would move the cursor, start an escape sequence or reorder a line made visible.
pub(crate) fn clean(text: &str) -> String {
    let hidden = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if hidden(c) { '\u{fffd}' } else { c }).collect()
}

/// Says what takes time, to a person who is watching.
pub(crate) fn progress(text: &str) {
    if std::io::stderr().is_terminal() {
        let _ = writeln!(anstream::stderr(), "{DIM}{}{DIM:#}", clean(text));
    }
}

/// Output that is built from cleaned pieces.
#[derive(Default)]
pub(crate) struct Page(String);

pub(crate) type Cell = (Style, String);

impl Page {
    pub(crate) fn put(&mut self, style: Style, text: impl AsRef<str>) -> &mut Self {
        self.0 += &format!("{style}{}{style:#}", clean(text.as_ref()));
        self
    }

    pub(crate) fn end(&mut self) -> &mut Self {
        self.0.push('\n');
        self
    }

    pub(crate) fn line(&mut self, style: Style, text: impl AsRef<str>) -> &mut Self {
        self.put(style, text).end()
    }

    /// Rows in aligned columns. Those whose positions are in `right` are aligned to the right.
    pub(crate) fn table(&mut self, indent: usize, right: &[usize], rows: &[Vec<Cell>]) -> &mut Self {
        let width_of =
            |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|(_, text)| text.chars().count()).max();
        let widths: Vec<usize> = (0..).map_while(width_of).collect();
        for row in rows {
            self.0 += &" ".repeat(indent);
            let last = row.iter().rposition(|(_, text)| !text.is_empty()).unwrap_or(0);
            for (column, (style, text)) in row.iter().enumerate().take(last + 1) {
                let padding = " ".repeat(widths[column] - text.chars().count());
                match (right.contains(&column), column == last) {
                    (true, _) => self.put(PLAIN, padding).put(*style, text),
                    (false, true) => self.put(*style, text),
                    (false, false) => self.put(*style, text).put(PLAIN, padding),
                };
                self.0 += if column == last { "" } else { "  " };
            }
            self.end();
        }
        self
    }

    pub(crate) fn finish(self) -> String {
        self.0
    }
}
