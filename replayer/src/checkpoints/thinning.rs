//! Which checkpoint to give up.
//!
//! Without it, whoever goes to the stretch after it must also replay the stretch before it. The next
//! move is taken to be a jump to anywhere, or else a move close by, with every scale of distance as
//! likely as another. That leaves an even backbone, which grows denser toward where the user is.

/// How likely the next move is to be a jump to anywhere.
const JUMPS: f64 = 0.75;
/// Places that are closer than this many seconds are as one.
const CLOSE: f64 = 1e-3;

/// A checkpoint, as far as the choice depends on it.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// Seconds of replay from the start.
    pub at: f64,
    /// About how many bytes its loss would free.
    pub bytes: u64,
}

/// The index of the one that saves the least time for its memory. It is never the first, nor `kept`.
///
/// The run is `whole` seconds long, and the user is at `user`.
pub fn least_useful(all: &[Candidate], kept: usize, user: f64, whole: f64) -> Option<usize> {
    let nearness = |at: f64| ((at - user) / CLOSE).asinh();
    let worth = |index: usize| {
        let Candidate { at, bytes } = all[index];
        let end = all.get(index + 1).map_or(whole, |next| next.at);
        let by_jump = (end - at) / whole;
        let by_step = (nearness(end) - nearness(at)) / (nearness(whole) - nearness(0.0));
        let visits = JUMPS * by_jump + (1.0 - JUMPS) * by_step;
        visits * (at - all[index - 1].at) / bytes.max(1) as f64
    };
    let choices = (1..all.len()).filter(|&index| index != kept);
    let valued = choices.map(|index| (worth(index), index));
    Some(valued.min_by(|a, b| a.0.total_cmp(&b.0))?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Adds checkpoints at these seconds of a run that has been replayed for `known`, and keeps
    /// at most `room`.
    fn thinned(
        all: &mut Vec<Candidate>,
        times: impl Iterator<Item = f64>,
        known: f64,
        room: usize,
    ) {
        for at in times {
            let index = all.partition_point(|it| it.at < at);
            all.insert(index, Candidate { at, bytes: 1 });
            if all.len() > room {
                let whole = known.max(at) + CLOSE;
                all.remove(least_useful(all, index, at, whole).unwrap());
            }
        }
    }

    #[test]
    fn work_in_many_places_leaves_an_even_backbone() {
        let (mut all, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
        thinned(
            &mut all,
            (0..=1000).map(|it| f64::from(it) / 10.0),
            0.0,
            100,
        );
        for _ in 0..50 {
            let user = random.f64() * 99.0;
            let rungs = (0..4).map(|rung| user + 1.0 - 0.1_f64.powi(rung + 1));
            thinned(&mut all, rungs, 100.0, 100);
        }
        let widest = all.windows(2).map(|two| two[1].at - two[0].at);
        let widest = widest.fold(0.0, f64::max);
        assert!(widest < 3.0, "a gap of {widest} s, where the mean is 1 s");
    }

    #[test]
    fn a_large_checkpoint_goes_before_a_small_one() {
        let all = [(0.0, 1), (1.0, 1), (2.0, 1000), (3.0, 1)];
        let all = all.map(|(at, bytes)| Candidate { at, bytes });
        assert_eq!(least_useful(&all, 3, 3.0, 4.0), Some(2));
    }
}
