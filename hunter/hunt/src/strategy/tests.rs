//! The strategies, on threads that exist only as lists of steps.

use std::collections::BTreeMap;

use fastrand::Rng;
use reprise_abi::{Address, StreamId};
use rustc_hash::FxHashSet;

use super::Plan;
use crate::knowledge::{Knowledge, Site};
use crate::role::Role;
use crate::scheduler::{History, Stay};
use crate::step::{Choice, Kind, Object, Point, SiteId, Step, ThreadName};
use crate::{Method, Options, Shard};

/// How often each order of threads comes up in at most `runs` runs. A thread is a string, and each
/// letter a site at which it updates the one object.
fn orders(options: &Options, threads: &[&str], runs: usize) -> BTreeMap<Vec<u64>, usize> {
    let (mut strategy, mut rng) = (super::new(options.method, options), Rng::with_seed(1));
    let (mut known, mut orders) = (Knowledge::default(), BTreeMap::new());
    for site in threads.concat().bytes() {
        let fresh = Site::new(Role::Program, Kind::Update, None);
        known.sites.insert(SiteId(site.into()), fresh);
    }
    for _ in 0..runs {
        if matches!(strategy.plan(&known, &mut rng), Plan::Exhausted) {
            break;
        }
        let (mut steps, mut stay) = (Vec::<Step>::new(), None::<Stay>);
        loop {
            let next = |(thread, sites): (u64, &&str)| {
                let done = steps
                    .iter()
                    .filter(|it| it.point.thread.0 == thread)
                    .count();
                let (before, [site, ..]) = sites.as_bytes().split_at(done) else {
                    return None;
                };
                let point = Point {
                    thread: ThreadName(thread),
                    site: SiteId((*site).into()),
                    visit: 1 + before.iter().filter(|&other| other == site).count() as u32,
                };
                let object = Some(Object(StreamId(1), Address(8)));
                Some(Step {
                    point,
                    kind: Kind::Update,
                    object,
                })
            };
            let offers: &[Step] = &(0..).zip(threads).filter_map(next).collect::<Vec<_>>();
            if offers.is_empty() {
                break;
            }
            let last = steps.last().map(|step| step.point.thread);
            let current = offers
                .iter()
                .position(|step| Some(step.point.thread) == last);
            let index = strategy.choose(Choice { offers, current });
            // Every strategy must keep its promise, since the thread has run on by it.
            let is_promised = |stay: &mut Stay| {
                current.is_some_and(|it| {
                    stay.steps > 0 && !stay.sites.contains(&offers[it].point.site)
                })
            };
            stay = match stay.take_if(is_promised) {
                Some(stay) => {
                    assert_eq!(Some(index), current);
                    Some(Stay {
                        steps: stay.steps - 1,
                        ..stay
                    })
                }
                None => strategy.stay(&offers[index]),
            };
            steps.push(offers[index]);
        }
        *orders
            .entry(steps.iter().map(|it| it.point.thread.0).collect())
            .or_default() += 1;
        known.absorb(steps, &FxHashSet::default());
        strategy.learn(&known, &History::default());
    }
    orders
}

fn options(method: Method, preemptions: Option<u32>) -> Options {
    Options {
        method,
        preemptions,
        ..Options::default()
    }
}

#[test]
fn bounded_runs_each_interleaving_once() {
    // 7! / (3! 2! 2!)
    let all = orders(
        &options(Method::Bounded, None),
        &["abc", "de", "fg"],
        usize::MAX,
    );
    assert_eq!(all.len(), 210);
    assert!(all.values().all(|&runs| runs == 1));
}

#[test]
fn bounded_keeps_to_its_bound() {
    // Either thread starts. It can be preempted in 3 places, and then the other in 3.
    for (bound, expected) in [(0, 2), (1, 2 + 2 * 3), (2, 2 + 2 * 3 + 2 * 3 * 3)] {
        let found = orders(
            &options(Method::Bounded, Some(bound)),
            &["abcd", "efgh"],
            usize::MAX,
        );
        assert_eq!(found.len(), expected);
    }
}

#[test]
fn shards_share_only_the_first_schedule() {
    let mut all = BTreeMap::<_, usize>::new();
    for index in 0..3 {
        let shard = Shard::new(index, 3).unwrap();
        let options = Options {
            shard,
            ..options(Method::Bounded, None)
        };
        for (order, runs) in orders(&options, &["abc", "de", "fg"], usize::MAX) {
            *all.entry(order).or_default() += runs;
        }
    }
    assert_eq!((all.len(), all.values().sum::<usize>()), (210, 210 + 2));
}

#[test]
fn random_makes_the_interleavings_equally_likely() {
    // Each of the 10 comes 200 times, give or take 13. A plain walk gives 1000 down to 4.
    let found = orders(&options(Method::Random, None), &["aaaaaaaaa", "b"], 2000);
    assert_eq!(found.len(), 10);
    assert!(
        found.values().all(|runs| (150..250).contains(runs)),
        "{found:?}"
    );
}

#[test]
fn pct_keeps_its_promise() {
    // Two threads and eight steps: a bug of depth 2 comes in one run of 16, or 100 times.
    let found = orders(&options(Method::Pct, Some(1)), &["abcd", "efgh"], 1600);
    assert!(found[&vec![0, 0, 0, 1, 1, 1, 1, 0]] >= 70, "{found:?}");
}

#[test]
fn delay_holds_a_crowd_as_easily_as_one_thread() {
    let threads = [vec!["c"], vec!["ab"; 50]].concat();
    let found = orders(&options(Method::Delay, None), &threads, 12);
    // The one reader comes after some first step, and before any second.
    let is_between = |order: &Vec<u64>| {
        let before: Vec<_> = order.iter().take_while(|&&thread| thread != 0).collect();
        before.len() > 1 && before.iter().collect::<FxHashSet<_>>().len() == before.len()
    };
    assert!(found.keys().any(is_between));
}

#[test]
fn feedback_puts_each_write_just_before_each_read() {
    let found = orders(&options(Method::Feedback, None), &["abcd", "efgh"], 60);
    let mut pairs = FxHashSet::default();
    for order in found.keys() {
        let step = |at: usize| {
            (
                order[at],
                order[..at].iter().filter(|&&it| it == order[at]).count(),
            )
        };
        pairs.extend(
            (1..8)
                .map(|at| (step(at - 1), step(at)))
                .filter(|(a, b)| a.0 != b.0),
        );
    }
    assert_eq!(pairs.len(), 2 * 4 * 4);
}
