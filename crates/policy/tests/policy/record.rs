//! A day of diagnoses.

use pgheadroom_policy::Cause;
use pgheadroom_policy::readings::Readings;
use pgheadroom_policy::record::{DAY, Record, Subject, Time};

use crate::support::*;

const START: Time = 1_800_000_000;

fn db() -> Subject {
    Subject::Server("db".to_owned())
}

fn calm() -> Readings {
    scene(10, 4.0, 0.0, 6.0)
}

/// Each stretch has its seconds, with a diagnosis every three. Gives the time after them.
fn pass(record: &mut Record, mut now: Time, stretches: &[(Time, Readings)]) -> Time {
    for (seconds, readings) in stretches {
        let diagnosis = diagnosed(readings);
        (now..now + seconds).step_by(3).for_each(|time| record.note(&db(), time, &diagnosis, false));
        now += seconds;
    }
    now
}

#[test]
fn the_longest_incident_is_replayed_at_its_worst_and_a_short_pause_does_not_end_it() {
    let locked = |waiting| calm().locked(waiting, 9.0);
    let mut record = Record::default();
    let stretches = [
        (600, calm()),
        (60, locked(9.0)),
        (15, calm()),
        (9, locked(80.0)),
        (60, locked(9.0)),
        (600, calm()),
        (30, calm().full()),
    ];
    let now = pass(&mut record, START, &stretches);
    let review = record.review(None, None, &(START..=now));
    let incidents: Vec<_> = review.incidents.iter().map(|it| (it.cause, it.start - START, it.end - START)).collect();
    assert_eq!(incidents, [(Cause::SlotsExhausted, 1344, 1371), (Cause::LockContention, 600, 741)]);
    assert_eq!(review.replay.diagnosis.figures.lock_waiters, Some(80.0));
    assert_eq!(record.review(None, None, &(START + 800..=START + 1300)).replay.diagnosis.lead.cause, Cause::Healthy);
    assert!(record.post_mortem(&db(), Cause::LockContention, START + 700).is_some());
}

#[test]
fn details_are_those_of_the_time_that_was_asked_for_or_say_that_they_are_not() {
    let locked = |waiting| calm().locked(waiting, 9.0);
    let mut record = Record::default();
    let now = pass(&mut record, START, &[(90, locked(40.0)), (15, calm()), (60, locked(9.0))]);
    let since = |start: Time| record.review(None, None, &(start..=now)).replay.diagnosis;
    assert_eq!(since(START + 100).figures.lock_waiters, Some(9.0));
    assert!(!since(START + 100).lead.summary.contains("These details"));
    assert!(since(START + 150).lead.summary.contains("before that time"));
}

#[test]
fn the_worst_of_a_lock_incident_is_where_the_most_wait() {
    let mut record = Record::default();
    let stretches = [(9, scene(10, 4.0, 0.0, 22.0).locked(5.0, 9.0)), (9, calm().locked(12.0, 9.0))];
    let now = pass(&mut record, START, &stretches);
    assert_eq!(record.review(None, None, &(START..=now)).replay.diagnosis.figures.lock_waiters, Some(12.0));
}

#[test]
fn what_was_stored_gives_the_same_record_even_if_it_comes_twice_or_is_cut_off() {
    let mut record = Record::default();
    let now = pass(&mut record, START, &[(60, calm()), (60, calm().locked(9.0, 9.0)), (6, calm())]);
    let lines = record.take_unsaved(true);
    let mut restored = Record::default();
    assert_eq!((restored.restore(&lines), restored.restore(&lines[..lines.len() - 9])), (0, 1));
    let told = |record: &Record| serde_json::to_string(&record.review(None, None, &(START..=now))).unwrap();
    assert_eq!(told(&restored), told(&record));
}

#[test]
fn a_time_that_was_not_recorded_is_not_healthy_and_a_day_is_all_that_is_kept() {
    let mut record = Record::default();
    let cause = |record: &Record, now| record.review(None, None, &(START..=now)).replay.diagnosis.lead.cause;
    assert_eq!(cause(&record, START), Cause::CannotTell);
    let now = pass(&mut record, START, &[(600, calm())]);
    assert_eq!((cause(&record, now), cause(&record, now + 3600)), (Cause::Healthy, Cause::CannotTell));
    let now = pass(&mut record, now, &[(60, calm().full())]);
    record.trim(now + DAY - 60);
    assert_eq!(record.incidents(&(0..=Time::MAX)).len(), 1);
    record.trim(now + DAY + 60);
    assert!(record.incidents(&(0..=Time::MAX)).is_empty());
}

#[test]
fn minutes_in_which_the_server_could_not_be_read_are_an_incident() {
    let mut record = Record::default();
    let now = pass(&mut record, START, &[(3600, calm()), (120, Readings::default()), (3600, calm())]);
    let review = record.review(None, None, &(START..=now));
    assert_eq!((review.replay.diagnosis.lead.cause, review.incidents.len()), (Cause::CannotTell, 1));
}

/// Never edit the sample; add one for each new format.
#[test]
fn the_record_of_release_0_2_0_is_read_back_with_its_diagnosis() {
    let mut record = Record::default();
    assert_eq!(record.restore(include_str!("../../samples/record-0.2.0.jsonl")), 0);
    let review = record.review(None, None, &(1_798_726_300..=1_798_726_320));
    assert_eq!(review.subject, Some(Subject::Server("orders-db".to_owned())));
    assert_eq!(review.replay.diagnosis.lead.cause, Cause::DatabaseBusy);
    assert!(review.replay.diagnosis.lead.summary.contains("6.4 sessions running on 1 vCPU"), "{review:?}");
}
