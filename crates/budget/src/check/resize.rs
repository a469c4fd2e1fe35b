//! Sizes for all of a service's pools at once.

use std::ops::RangeInclusive;

use super::flow::{Flow, Limit};
use crate::{Count, Fleet, Phase};

/// Sizes within `ranges` with which the service passes no limit in a rollout, if there are any. Each range comes with
/// its pool's index. Only the pools that lead to a limit which is passed are cut, and those in proportion.
pub fn pool_sizes_that_fit(fleet: &Fleet, index: usize, ranges: &[(usize, RangeInclusive<u64>)]) -> Option<Vec<u64>> {
    let flow = Flow::new(fleet, Phase::Rollout);
    let service = &fleet.services[index];
    let leaves = &flow.pools[index];
    let is_passed = |limit: &Limit, sizes: &[u64]| {
        let load = |((at, _), size): (&(usize, _), &u64)| {
            let pool = &service.pools[*at];
            let pods = pool.pods_counted(service.scale.pods().rollout);
            (leaves[*at], pool.opens(Count::exactly(*size)) * pool.processes.count * pods)
        };
        let value = flow.graph.what_if(ranges.iter().zip(sizes).map(load).collect());
        value(limit.load).certainly_exceeds(value(limit.capacity))
    };

    let mut sizes: Vec<u64> = ranges.iter().map(|(_, range)| *range.end()).collect();
    for limit in flow.limits_reached(ranges.iter().map(|(at, _)| leaves[*at])) {
        let leads_there = |at: usize| flow.limits_reached([leaves[at]]).iter().any(|other| other.on == limit.on);
        let is_cut: Vec<bool> = ranges.iter().map(|(at, _)| leads_there(*at)).collect();
        let largest = sizes.iter().zip(&is_cut).filter(|(_, is_cut)| **is_cut).map(|(size, _)| *size).max()?;
        let with_largest = |n: u64| -> Vec<u64> {
            let scaled = |size: u64| (u128::from(size) * u128::from(n) / u128::from(largest.max(1))) as u64;
            let size = |at: usize| if is_cut[at] { scaled(sizes[at]).max(*ranges[at].1.start()) } else { sizes[at] };
            (0..sizes.len()).map(size).collect()
        };
        let fits = crate::sizing::largest(|n| n <= largest && !is_passed(&limit, &with_largest(n)));
        sizes = with_largest(fits.filter(|n| *n > 0)?);
    }
    Some(sizes)
}
