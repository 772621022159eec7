//! How long `why` takes to its first screen, beside the test that it explains.

use anyhow::{Result, ensure};
use reprise_tests::{Fixture, Profile, Sandbox};

use crate::meter::measure;
use crate::statistics::Spread;

/// The rounds of the fixture's loop from which its speed is found.
const SAMPLE: f64 = 5_000_000.0;

pub fn run() -> Result<()> {
    let fixture = Fixture::new("tests/why/fixtures/long.rs");
    let (program, sandbox) = (fixture.build(Profile::Debug), Sandbox::new());
    let native = |work: &str, rounds: f64| {
        let mut run = sandbox.command(&program);
        let outcome = run.args([work, &format!("{rounds:.0}")]).run();
        outcome.elapsed.as_secs_f64()
    };
    println!(
        "\n| The fault's value | Native, s | `why`, s | Ratio | Peak MB |\n|---|--:|--:|--:|--:|"
    );
    for (seconds, tries) in [(0.1, 5), (10.0, 1)] {
        for (work, name) in [
            ("apart", "Waits beside a loop"),
            ("through", "Goes through each round"),
        ] {
            let pace = Spread::of((0..3).map(|_| native(work, SAMPLE) / SAMPLE));
            let rounds = seconds / pace.median;
            let trace = sandbox
                .record(&program, &[work, &format!("{rounds:.0}")])
                .trace;
            let (mut natives, mut whys, mut peak) = (Vec::new(), Vec::new(), 0.0_f64);
            for _ in 0..tries {
                natives.push(native(work, rounds));
                let why = measure(sandbox.reprise("why").arg(&trace))?;
                let fault = fixture.location("fault");
                ensure!(
                    why.outcome.stdout_text().contains(&fault),
                    "{fault} is missing\n{}",
                    why.outcome
                );
                whys.push(why.seconds());
                peak = peak.max(why.peak_megabytes);
            }
            let (native, why) = (Spread::of(natives).median, Spread::of(whys).median);
            println!(
                "| {name} | {native:.2} | {why:.2} | {:.1} | {peak:.0} |",
                why / native
            );
        }
    }
    Ok(())
}
