//! Finds the fewest tests that make the victim fail, even if it fails only sometimes.
//!
//! A failure is proof, but a pass is only evidence. So a set of tests is cleared only after as many
//! passes as would have been unlikely at the rate of failure that has been seen.

use reprise_analysis::delta::{self, Outcome};

/// The chance of clearing a set that holds a polluter, at a known rate.
const RISK: f64 = 0.02;
/// The most runs that go into one rate, or into clearing one set.
const MOST_RUNS: u32 = 300;
/// How many failures give a first idea of a rate, and how many a good one.
const ROUGH: u32 = 3;
const FINE: u32 = 8;

/// How the victim and the other tests are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Arrangement {
    /// In one process, one after another.
    Serial,
    /// In one process, as many at a time as the harness chooses.
    Parallel,
    /// The others in one process, and then the victim in another.
    Separate,
    /// All at once, with threads switched at random.
    Chaos,
}

/// How often the victim failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rate {
    /// The runs in which it did.
    pub failures: u32,
    /// All the runs.
    pub runs: u32,
}

impl Rate {
    /// A rate that the true one is unlikely to be below, were these failures a run of luck.
    fn cautious(self) -> Self {
        Self {
            runs: self.runs * 2,
            ..self
        }
    }

    /// The least `n` for which `(1 - rate)^n` is within the risk.
    fn passes_to_clear(self) -> u32 {
        let rate = f64::from(self.failures) / f64::from(self.runs);
        ((RISK.ln() / (1.0 - rate).ln()).ceil() as u32).clamp(1, MOST_RUNS)
    }
}

/// What a search came to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// The victim fails with these tests, and was not seen to without any one of them.
    Polluters {
        /// Their names.
        tests: Vec<String>,
        /// How they were run.
        arrangement: Arrangement,
        /// How often the victim fails with just these.
        rate: Rate,
    },
    /// It needs no other test to fail.
    FailsAlone(Rate),
    /// It passed in each of this many runs with all the others.
    NeverFails(u32),
}

/// Looks for a failure in up to `most_runs` runs with all the `others`, in each of the
/// `arrangements` by turns, and then narrows them down.
///
/// `run` runs the victim once with the given tests, and says how the victim did. If it answers
/// [`Outcome::Unresolved`] from some point on, the search ends with the best that it has found.
///
/// # Errors
///
/// The first error of `run`.
pub fn search<E>(
    others: &[String],
    arrangements: &[Arrangement],
    most_runs: u32,
    mut run: impl FnMut(&[String], Arrangement) -> Result<Outcome, E>,
) -> Result<Finding, E> {
    let mut runs = 0;
    for &arrangement in arrangements.iter().cycle().take(most_runs as usize) {
        match run(others, arrangement)? {
            Outcome::Fail => {
                let run = |tests: &[String]| run(tests, arrangement);
                return Narrowing { run, arrangement }.finish(others.to_vec());
            }
            Outcome::Pass => runs += 1,
            Outcome::Unresolved => {}
        }
    }
    Ok(Finding::NeverFails(runs))
}

struct Narrowing<R> {
    run: R,
    arrangement: Arrangement,
}

impl<E, R: FnMut(&[String]) -> Result<Outcome, E>> Narrowing<R> {
    /// Starts from `tests`, with which the victim has just failed.
    fn finish(mut self, mut tests: Vec<String>) -> Result<Finding, E> {
        // Runs of all the tests are dear, so the rate is measured well only once they are few.
        let mut rate = self.rate(&tests, ROUGH)?;
        let mut is_rough = true;
        loop {
            let passes = if is_rough { rate } else { rate.cautious() }.passes_to_clear();
            if self.fails(&[], passes.max(FINE))? == Outcome::Fail {
                return Ok(Finding::FailsAlone(self.rate(&[], ROUGH)?));
            }
            if tests.len() == 1 && !is_rough {
                break;
            }
            let fewer = delta::minimize(&tests, |some| self.fails(some, passes))?;
            if fewer.len() == tests.len() && !is_rough {
                break;
            }
            (rate, tests, is_rough) = (self.rate(&fewer, FINE)?, fewer, false);
        }
        Ok(Finding::Polluters {
            tests,
            arrangement: self.arrangement,
            rate,
        })
    }

    /// Whether the victim fails with `tests` within so many runs.
    fn fails(&mut self, tests: &[String], runs: u32) -> Result<Outcome, E> {
        for _ in 0..runs {
            if (self.run)(tests)? == Outcome::Fail {
                return Ok(Outcome::Fail);
            }
        }
        Ok(Outcome::Pass)
    }

    /// Runs `tests`, with which the victim has failed once, until it has failed `enough` times.
    fn rate(&mut self, tests: &[String], enough: u32) -> Result<Rate, E> {
        let mut rate = Rate {
            failures: 1,
            runs: 1,
        };
        for _ in 1..MOST_RUNS {
            if rate.failures == enough {
                break;
            }
            let outcome = (self.run)(tests)?;
            rate.runs += u32::from(outcome != Outcome::Unresolved);
            rate.failures += u32::from(outcome == Outcome::Fail);
        }
        Ok(rate)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::Arrangement::{Parallel, Serial};
    use super::*;

    /// Searches 30 tests, where `chance` gives the victim's chance of failing.
    fn found(seed: u64, chance: impl Fn(&[String], Arrangement) -> f64) -> Finding {
        let names: Vec<_> = (0..30).map(|number| number.to_string()).collect();
        let mut random = fastrand::Rng::with_seed(seed);
        let run = |tests: &[String], arrangement| {
            let fails = random.f64() < chance(tests, arrangement);
            Ok::<_, Infallible>(if fails { Outcome::Fail } else { Outcome::Pass })
        };
        search(&names, &[Serial, Parallel], 100, run).unwrap()
    }

    fn has(tests: &[String], wanted: &[&str]) -> bool {
        wanted.iter().all(|name| tests.iter().any(|it| it == name))
    }

    #[test]
    fn two_culprits_are_found_however_often_they_strike() {
        for seed in 0..50 {
            for chance in [1.0, 0.7, 0.2] {
                let finding = found(seed, |tests, arrangement| {
                    let strikes = arrangement == Parallel && has(tests, &["4", "27"]);
                    if strikes { chance } else { 0.0 }
                });
                let Finding::Polluters {
                    tests, arrangement, ..
                } = finding
                else {
                    panic!("seed {seed} at {chance}: {finding:?}");
                };
                assert_eq!(tests, ["4", "27"], "seed {seed} at {chance}");
                assert_eq!(arrangement, Parallel);
            }
        }
    }

    #[test]
    fn nobody_is_blamed_for_a_test_that_is_flaky_by_itself() {
        for seed in 0..50 {
            for chance in [1.0, 0.5, 0.1] {
                let finding = found(seed, |_, _| chance);
                assert!(matches!(finding, Finding::FailsAlone(_)), "{finding:?}");
            }
        }
    }

    #[test]
    fn the_runs_run_out() {
        assert_eq!(found(0, |_, _| 0.0), Finding::NeverFails(100));
    }

    #[test]
    fn rarer_failures_take_more_passes_to_rule_out() {
        // 0.5^6 and 0.9^38 are the first powers below 0.02.
        let passes = |failures, runs| Rate { failures, runs }.passes_to_clear();
        assert_eq!([passes(3, 3), passes(3, 6), passes(3, 30)], [1, 6, 38]);
    }
}
