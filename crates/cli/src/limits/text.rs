//! Limits, for a terminal.

use pgheadroom_view::dashboard::search_status;
use serde_json::Value;

use crate::control::text_of;
use crate::terminal::{BOLD, Cell, DIM, DOUBT, PLAIN, Page};

const MOST_CHANGES: usize = 5;

/// Takes the list of limits, or one limit.
pub(super) fn render(answer: &Value) -> String {
    let mut page = Page::default();
    let limits = answer["limits"].as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
    let titles = ["limit", "max", "in use", "waiting", "stalled", "overdrawn", "holders", "mode", "unit"];
    page.table(0, &[1, 2, 3, 4, 5, 6], &titled(&titles, limits.iter().map(row)));
    for limit in limits.iter().filter(|limit| limit["auto"] == true) {
        page.end().line(PLAIN, search(limit));
    }
    if answer["limits"].is_null() {
        details(&mut page, answer);
    }
    page.finish()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn cells(item: &Value, keys: &[&str]) -> Vec<Cell> {
    let cell = |text: String| (PLAIN, if text.is_empty() { text_of(&Value::Null) } else { text });
    keys.iter().map(|key| cell(text_of(&item[key]))).collect()
}

fn titled(titles: &[&str], rows: impl Iterator<Item = Vec<Cell>>) -> Vec<Vec<Cell>> {
    let head = titles.iter().map(|title| (DIM, (*title).to_owned())).collect();
    std::iter::once(head).chain(rows).collect()
}

fn counts_connections(limit: &Value) -> bool {
    limit["unit"] == "connections"
}

/// Of a limit, or of one of its holders. The clients of an agent wait in PgBouncer, where `serve` does not see them.
fn waiting(limit: &Value, item: &Value) -> Cell {
    (PLAIN, text_of(if counts_connections(limit) { &Value::Null } else { &item["waiting"] }))
}

fn row(limit: &Value) -> Vec<Cell> {
    let max = match &limit["max"] {
        Value::Null => "unlimited".to_owned(),
        max if limit["auto"] == true => format!("auto: {max}"),
        max => text_of(max),
    };
    let remark = match () {
        () if limit["learning"] == true => "grants nothing until it knows what is held".to_owned(),
        () if limit["mode"] == "quotas" && limit["effective_mode"] == "leases" => "cannot work by quotas".to_owned(),
        () => String::new(),
    };
    let mut row = vec![(BOLD, text_of(&limit["name"])), (PLAIN, max)];
    row.extend(cells(limit, &["in_use"]));
    row.push(waiting(limit, limit));
    row.extend(cells(limit, &["stalled_transactions", "overdrawn"]));
    row.push((PLAIN, items(&limit["holders"]).len().to_string()));
    row.extend(cells(limit, &["effective_mode", "unit"]));
    row.push((DOUBT, remark));
    row
}

fn search(limit: &Value) -> String {
    let found = match &limit["search"] {
        Value::Null => "It has not seen enough work for an estimate.".to_owned(),
        search => search_status(&search["estimate"], &limit["max"], &text_of(&search["why"])),
    };
    let bounds = &limit["bounds"];
    format!("{} tunes itself between {} and {}. {found}", text_of(&limit["name"]), bounds["min"], bounds["max"])
}

fn class((name, class): (&String, &Value)) -> Vec<Cell> {
    let patterns = |key: &str| (PLAIN, items(&class[key]).iter().map(text_of).collect::<Vec<_>>().join(", "));
    let mut row = vec![(PLAIN, name.clone())];
    row.extend(cells(class, &["priority", "reserve", "max"]));
    row.extend([patterns("applications"), patterns("roles")]);
    row
}

fn holder(limit: &Value, holder: &Value) -> Vec<Cell> {
    let mut row = cells(holder, &["name", "in_use"]);
    row.push(waiting(limit, holder));
    row.extend(cells(holder, &["share", "silent_s"]));
    row
}

fn details(page: &mut Page, limit: &Value) {
    page.end().line(DIM, format!("order: {}, stalled: {}", text_of(&limit["order"]), text_of(&limit["stalled"])));
    let changes = items(&limit["search"]["changes"]).iter().take(MOST_CHANGES);
    let changes = changes.map(|change| cells(change, &["from", "to", "why"]));
    let classes = limit["classes"].as_object().into_iter().flatten().map(class);
    let applications = items(&limit["applications"]).iter();
    let applications = applications.map(|it| cells(it, &["name", "role", "class", "in_use", "waiting", "stalled"]));
    let holders = items(&limit["holders"]).iter().map(|it| holder(limit, it));
    let tables: [(&[usize], _); 4] = [
        (&[0, 1], titled(&["from", "to", "why the estimate moved, the latest first"], changes)),
        (&[1, 2, 3], titled(&["class", "priority", "reserve", "max", "applications", "roles"], classes)),
        (&[3, 4, 5], titled(&["application", "role", "class", "in use", "waiting", "stalled"], applications)),
        (&[1, 2, 3, 4], titled(&["holder", "in use", "waiting", "share", "silent, s"], holders)),
    ];
    for (right, rows) in tables.iter().filter(|(_, rows)| rows.len() > 1) {
        page.end().table(2, right, rows);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_waiters_of_agents_are_not_shown_as_none() {
        let shown = |unit| row(&json!({ "unit": unit, "waiting": 0 })).swap_remove(3).1;
        assert_eq!(["transactions", "connections"].map(shown), ["0", "–"]);
    }

    #[test]
    fn the_mode_is_the_one_in_use_with_a_remark_only_where_quotas_were_asked_for_in_vain() {
        let shown = |mode, effective_mode| {
            let row = row(&json!({ "mode": mode, "effective_mode": effective_mode }));
            format!("{} {}", row[7].1, row[9].1)
        };
        assert_eq!(shown("leases", "quotas"), "quotas ");
        assert_eq!(shown("quotas", "leases"), "leases cannot work by quotas");
    }

    #[test]
    fn a_limit_in_force_that_is_not_the_estimate_is_explained() {
        let why = "it tries whether fewer permits give as much throughput";
        let text = search(&json!({ "max": 39, "search": { "estimate": 53, "why": why } }));
        assert!(text.ends_with(&format!("best limit is 53. With 39 in force just now, {why}.")), "{text}");
    }
}
