//! A bar that shows who takes what of a limit.

use pgheadroom_budget::report::{Peak, Share};
use pgheadroom_budget::{Count, Phase};

const WIDTH: u128 = 44;

/// The largest shares have a shade each, and the rest share the last.
const SHADES: [char; 4] = ['█', '▓', '▒', '░'];

pub(super) fn shade(position: usize) -> char {
    SHADES[position.min(SHADES.len() - 1)]
}

/// What can be drawn of a count: its top if it has one, else what is certain.
fn drawn(count: Count) -> u128 {
    count.most().or(count.least()).unwrap_or(0).into()
}

/// The bars of all phases share one scale. `│` marks the limit.
pub(super) fn bar(shares: &[Share], peak: &Peak, limit: Count, phase: Phase) -> String {
    let limit = limit.exact().map(u128::from);
    let total: u128 = shares.iter().map(|share| drawn(share.peak.drain)).sum();
    let scale = total.max(limit.unwrap_or(0)).max(1);
    let mut cells = Vec::new();
    let mut so_far = 0;
    for (position, share) in shares.iter().enumerate() {
        so_far += drawn(share.peak[phase]);
        cells.resize(((so_far * WIDTH).div_ceil(scale).min(WIDTH)) as usize, shade(position));
    }
    let rest = match peak[phase] {
        count if count.is_unbounded() => '∞',
        count if count.most().is_none() => '?',
        _ => '·',
    };
    cells.resize(WIDTH as usize, rest);
    if let Some(limit) = limit {
        cells.insert((limit * WIDTH).div_ceil(scale) as usize, '│');
    }
    cells.into_iter().collect()
}
