use pgheadroom_policy::readings::Readings;
use pgheadroom_policy::replay::{Effect, Replay, replay};
use pgheadroom_policy::{Cause, ServicePlan};

use crate::support::*;

fn replayed(stretches: &[(usize, Readings)]) -> Replay {
    let frames = stretches.iter().flat_map(|(frames, readings)| std::iter::repeat_n(readings.clone(), *frames));
    let frames: Vec<_> = (0..).map(f64::from).zip(frames).collect();
    replay(&frames, SIXTEEN, &ServicePlan::default()).unwrap()
}

#[test]
fn each_scale_out_is_judged_by_what_followed() {
    let blind = |readings: Readings| readings.with(|it| it.server = None);
    let cases = [
        (scene(10, 12.0, 5.0, 6.0), scene(19, 9.0, 0.0, 9.0), Effect::Helped, Some(false)),
        (scene(10, 12.0, 5.0, 60.0), scene(19, 12.0, 4.0, 120.0), Effect::Worse, Some(true)),
        (
            scene(10, 12.0, 5.0, 1.0).locked(119.0, 9.0),
            scene(19, 12.0, 0.0, 1.0).locked(200.0, 9.0),
            Effect::Worse,
            Some(true),
        ),
        (scene(10, 12.0, 5.0, 6.0), blind(scene(19, 12.0, 5.0, 6.0)), Effect::Unknown, None),
        (scene(10, 3.0, 0.0, 6.0), scene(12, 2.0, 0.0, 6.0), Effect::None, Some(false)),
    ];
    for (before, after, effect, worse) in cases {
        let replay = replayed(&[(10, before), (10, after)]);
        assert_eq!((replay.scale_outs[0].effect, replay.scale_outs_made_it_worse), (effect, worse));
    }
}

#[test]
fn a_rollouts_surge_is_no_scale_out_and_the_longest_problem_leads() {
    let busy = |pods| scene(pods, 12.0, 5.0, 40.0);
    let replay =
        replayed(&[(30, scene(10, 1.0, 0.0, 1.0)), (1, busy(10).full()), (5, busy(10)), (2, busy(12)), (5, busy(10))]);
    assert_eq!((replay.diagnosis.lead.cause, replay.scale_outs.len()), (Cause::DatabaseBusy, 0));
}
