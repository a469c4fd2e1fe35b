//! From readings and a share to commands for the console. Pure: time is passed in.

use std::collections::BTreeMap;
use std::time::Duration;

use super::reading::{Alias, Reading, total};

/// Demand is its peak over one or two of these, so a lull moves no share.
const DEMAND_WINDOW: Duration = Duration::from_millis(1500);

/// The shortest time between two RECONNECTs, each of which replaces all of an alias's connections.
const RECONNECT_PAUSE: Duration = Duration::from_secs(2);

/// A cut of less than a quarter that would close connections is made only once it has been due for this long.
const SMALL_CUT_DELAY: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Order {
    Cap(u32),
    PoolSize(u32),
    Reconnect(String),
}

type Peaks = BTreeMap<(String, String), u32>;

#[derive(Debug, Default)]
pub(super) struct Resizer {
    /// The file's `max_db_connections`.
    file_cap: u32,
    /// The cap that was last seen, and the one that was ordered since. Any other is the file's.
    expected: [u32; 2],
    /// By alias and user: in this window and in the last, and when this one began.
    peaks: (Peaks, Peaks, Duration),
    cut_due_since: Option<Duration>,
    reconnected: Option<Duration>,
    /// The aliases that have had their RECONNECT for the present sizes, and only wait for transactions to end.
    closing: Vec<String>,
}

/// Those that take the global cap.
fn resizable(reading: &Reading) -> impl Iterator<Item = &Alias> {
    reading.aliases.iter().filter(|alias| alias.cap == reading.cap)
}

impl Resizer {
    /// True if the settings are the file's, as after a RELOAD or a restart.
    pub(super) fn see(&mut self, reading: &Reading, now: Duration) -> bool {
        if now >= self.peaks.2 + DEMAND_WINDOW {
            self.peaks = (Peaks::new(), std::mem::take(&mut self.peaks.0), now);
        }
        for (alias, pool) in reading.aliases.iter().flat_map(|alias| alias.pools.iter().map(move |it| (alias, it))) {
            let peak = self.peaks.0.entry((alias.name.clone(), pool.user.clone())).or_default();
            *peak = pool.in_use.saturating_add(pool.waiting).max(*peak);
        }
        let is_fresh = !std::mem::replace(&mut self.expected, [reading.cap; 2]).contains(&reading.cap);
        if is_fresh && reading.cap > 0 {
            self.file_cap = reading.cap;
        }
        is_fresh
    }

    fn demands(&self, alias: &Alias) -> Vec<u32> {
        let peak = |key| [&self.peaks.0, &self.peaks.1].map(|peaks| peaks.get(&key).copied().unwrap_or(0));
        alias.pools.iter().map(|pool| peak((alias.name.clone(), pool.user.clone()))).map(|[a, b]| a.max(b)).collect()
    }

    /// The connections that the whole PgBouncer may have with this global cap.
    fn total_at(reading: &Reading, cap: u32) -> u32 {
        total(reading.aliases.iter().map(|alias| if alias.cap == reading.cap { cap } else { alias.cap }))
    }

    pub(super) fn floor(&self, reading: &Reading) -> u32 {
        Self::total_at(reading, self.file_cap)
    }

    /// The share that would serve all. One cap holds for every alias, so the busiest sets it.
    pub(super) fn demand(&self, reading: &Reading) -> u32 {
        let busiest = resizable(reading).map(|alias| total(self.demands(alias).into_iter())).max();
        Self::total_at(reading, busiest.unwrap_or(0))
    }

    /// The largest pool with which no user of an alias can starve another.
    fn fair_pool_size(&self, reading: &Reading, cap: u32) -> u32 {
        let fair = |alias: &Alias| {
            let (mut demands, mut left) = (self.demands(alias), cap);
            demands.sort_unstable();
            for (served, demand) in demands.iter().enumerate() {
                let part = left / (demands.len() - served) as u32;
                if *demand > part {
                    return part.max(1);
                }
                left -= demand;
            }
            cap
        };
        resizable(reading).map(fair).min().unwrap_or(cap)
    }

    /// What brings it within `share`, in the order in which that is safe. Only in `haste` is nothing damped.
    pub(super) fn orders(&mut self, reading: &Reading, share: u32, now: Duration, haste: bool) -> Vec<Order> {
        let count = resizable(reading).count().max(1) as u32;
        // A share is below the floor only where that has been raised, and the limit has not made room for it.
        let mut cap =
            if share == 0 { self.file_cap } else { share.saturating_sub(Self::total_at(reading, 0)) / count }.max(1);
        let may_reconnect = haste || self.reconnected.is_none_or(|time| now >= time + RECONNECT_PAUSE);
        let closes = cap < reading.cap && resizable(reading).any(|alias| alias.open > cap);
        self.cut_due_since = closes.then(|| self.cut_due_since.unwrap_or(now));
        let is_early = |since| (reading.cap - cap) < reading.cap.div_ceil(4) && now < since + SMALL_CUT_DELAY;
        if !haste && self.cut_due_since.is_some_and(|since| !may_reconnect || is_early(since)) {
            cap = reading.cap;
        }
        let pool_size = self.fair_pool_size(reading, cap);
        let mut orders = Vec::new();
        orders.extend((cap != reading.cap).then_some(Order::Cap(cap)));
        orders.extend((pool_size != reading.pool_size).then_some(Order::PoolSize(pool_size)));
        self.expected[1] = cap;

        // Under load PgBouncer closes nothing for a lower setting.
        let is_over = |alias: &&Alias| {
            let starves = alias
                .pools
                .iter()
                .any(|pool| pool.waiting > 0 && pool.open * 2 < pool_size.min(pool.in_use + pool.waiting));
            alias.open > if alias.cap == reading.cap { cap } else { alias.cap }
                || (starves && alias.open >= cap && alias.pools.iter().any(|pool| pool.open > pool_size))
        };
        let over: Vec<String> = reading.aliases.iter().filter(is_over).map(|alias| alias.name.clone()).collect();
        self.closing.retain(|name| over.contains(name) && cap >= reading.cap);
        for name in over {
            if may_reconnect && !self.closing.contains(&name) {
                self.reconnected = Some(now);
                orders.push(Order::Reconnect(name.clone()));
                self.closing.push(name);
            }
        }
        orders
    }
}

#[cfg(test)]
mod tests {
    use super::super::reading::Pool;
    use super::*;

    fn busy(cap: u32, open: u32) -> Reading {
        let pools = vec![Pool { open, in_use: open, waiting: 40, ..Pool::default() }];
        let alias = Alias { name: "app".to_owned(), cap, pool_size: cap, open, pools, ..Alias::default() };
        Reading { cap, pool_size: cap, aliases: vec![alias], ..Reading::default() }
    }

    #[test]
    fn a_share_that_flickers_closes_nothing_and_a_real_cut_reconnects_once() {
        let (mut resizer, at) = (Resizer::default(), |tick: u32| Duration::from_millis(200) * tick);
        resizer.see(&busy(2, 2), at(0));
        assert_eq!(resizer.orders(&busy(2, 2), 12, at(0), false), [Order::Cap(12), Order::PoolSize(12)]);
        for tick in 1..100 {
            assert!(!resizer.see(&busy(12, 12), at(tick)));
            assert_eq!(resizer.orders(&busy(12, 12), 12 - tick % 3, at(tick), false), []);
        }
        let cut = [Order::Cap(2), Order::PoolSize(2), Order::Reconnect("app".to_owned())];
        assert_eq!(resizer.orders(&busy(12, 12), 0, at(100), false), cut);
        // Long transactions keep it over, and another RECONNECT would not end them.
        assert_eq!(resizer.orders(&busy(2, 5), 0, at(200), false), []);
    }
}
