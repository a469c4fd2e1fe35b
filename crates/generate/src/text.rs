//! Comments and YAML.

use serde_json::Value;

use crate::Error;

const WIDTH: usize = 116;

/// Paragraphs as wrapped comment lines. Nothing in a name can end the comment.
pub(crate) fn comment(marker: &str, paragraphs: &[impl AsRef<str>]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for paragraph in paragraphs {
        lines.push(marker.to_owned());
        for word in
            paragraph.as_ref().split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty())
        {
            match lines.last_mut().filter(|line| line.chars().count() + word.chars().count() < WIDTH || *line == marker)
            {
                Some(line) => *line += &format!(" {word}"),
                None => lines.push(format!("{marker} {word}")),
            }
        }
    }
    lines.join("\n") + "\n"
}

pub(crate) fn yaml(header: &[String], documents: &[Value]) -> Result<String, Error> {
    let documents: Result<Vec<String>, _> = documents.iter().map(serde_saphyr::to_string).collect();
    Ok(comment("#", header) + &documents.map_err(|error| Error::Invalid(error.to_string()))?.join("---\n"))
}

/// A name that Kubernetes takes for an object.
pub(crate) fn object_name(name: &str) -> String {
    let safe = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    safe.chars().take(54).collect::<String>().trim_matches('-').to_owned()
}
