//! The options that say how to hunt, and for how long.

use std::sync::Arc;
use std::time::Duration;

use clap::value_parser;
use reprise_hunt::{CauseKind, Extra, Method, Options, SavedCause, Shard};

use crate::record::seconds;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Clone, Default, clap::Args)]
pub struct Settings {
    /// Give up after this many runs
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub runs: Option<u64>,
    /// Give up after this many seconds [default: 60, unless --runs is given]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub time: Option<Duration>,
    /// Make this many runs at once, each job with a TMPDIR of its own [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    pub jobs: Option<u32>,
    /// How to choose schedules [default: auto]
    #[arg(long, value_name = "S")]
    pub strategy: Option<Method>,
    /// The most preemptions in one run of `bounded` or `pct`, and delays in one of `delay`
    #[arg(long, value_name = "N")]
    pub preemptions: Option<u32>,
    /// Where every choice comes from [default: a random one; 0 for `bounded`]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Make part K of a hunt in N parts; K may count from 0 or from 1
    #[arg(long, value_name = "K/N", value_parser = shard)]
    pub shard: Option<Shard>,
    /// Count a run that takes longer than this as a failure
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub timeout: Option<Duration>,
    /// The most time that may pass in one run while a thread is held back [default: 0.75]
    #[arg(long, value_name = "SECS", value_parser = seconds)]
    pub max_delay: Option<Duration>,
    /// Count a run whose output differs from the first run's as a failure
    #[arg(long)]
    pub same_output: bool,
    /// Count only a failure with this text in a line of its output
    #[arg(long = "match", value_name = "TEXT", value_parser = line)]
    pub matching: Option<Arc<str>>,
    /// Also try what is allowed, but does not happen by itself
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub vary: Vec<Extra>,
    /// Leave these kinds of cause alone
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub steady: Vec<CauseKind>,
    /// Store the value of every environment variable, and not only those that a run uses
    #[arg(long)]
    pub keep_env: bool,
    /// Whether a pass is to show that a fix holds.
    #[arg(skip)]
    pub is_recheck: bool,
    /// The cause that `recheck` forces.
    #[arg(skip)]
    pub recheck: Option<Arc<SavedCause>>,
    /// How long a first run may take, where that does not follow from the time of the hunt.
    #[arg(skip)]
    pub patience: Option<Duration>,
}

fn line(text: &str) -> Result<Arc<str>, &'static str> {
    match text.is_empty() || text.contains('\n') {
        true => Err("expected a part of one line of the failure's output"),
        false => Ok(text.into()),
    }
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let parse = |(index, count): (&str, &str)| Shard::new(index.parse().ok()?, count.parse().ok()?);
    let shard = text.split_once('/').and_then(parse);
    shard.ok_or("expected a part and the number of parts, such as 2/8")
}

impl Settings {
    /// How long to hunt for.
    pub(super) fn time(&self) -> Option<Duration> {
        self.time.or(self.runs.is_none().then_some(MINUTE))
    }

    /// How long a run may take while none has passed.
    pub(super) fn first_run(&self) -> Duration {
        /// The first run has all the code to translate, so a very short hunt waits for that.
        const LEAST: Duration = Duration::from_secs(3);
        match (self.patience.or(self.time()), self.timeout) {
            (Some(time), _) => time.max(LEAST),
            (None, Some(_)) => Duration::MAX,
            (None, None) => MINUTE,
        }
    }

    pub(super) fn options(&self) -> Options {
        let method = self.strategy.unwrap_or_default();
        // The shards of a search must agree on the tree.
        let drawn = (method != Method::Bounded).then(|| fastrand::u32(..).into());
        Options {
            method,
            seed: self.seed.or(drawn).unwrap_or(0),
            preemptions: self.preemptions,
            shard: self.shard.unwrap_or_default(),
            timeout: self.timeout,
            max_delay: self.max_delay,
            same_output: self.same_output,
            matching: self.matching.clone(),
            vary: self.vary.clone(),
            steady: self.steady.clone(),
            recheck: self.recheck.clone(),
        }
    }

    /// Whether any option is given that only a hunt has a use for.
    pub fn implies_hunt(&self) -> bool {
        self.runs.is_some()
            || self.time.is_some()
            || self.strategy.is_some()
            || self.preemptions.is_some()
            || self.shard.is_some()
            || self.max_delay.is_some()
            || self.same_output
            || self.matching.is_some()
            || !self.vary.is_empty()
            || !self.steady.is_empty()
    }
}
