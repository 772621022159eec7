//! `examples/tour`, and the commands that it suggests.

use reprise_tests::checks::assert_prints;
use reprise_tests::{Outcome, Sandbox, cargo, checkout, reprise_bin};

fn tour(commands: &[&str]) -> Outcome {
    let sandbox = Sandbox::new();
    let mut tour = sandbox.command(checkout().join("examples/tour"));
    tour.env("REPRISE", reprise_bin());
    tour.env("CARGO_TARGET_DIR", cargo::target_dir().join("bank"));
    tour.args(commands.iter().flat_map(|command| ["-x", command]));
    tour.run()
}

#[test]
fn the_suggested_commands_lead_to_the_bug() {
    let advice = tour(&["when"]).assert_success().stderr_text();
    let (_, list) = advice.split_once("in order:").expect(&advice);
    // A command is indented by two spaces, and ends at the next two.
    let commands = list.lines().filter_map(|line| line.split("  ").nth(1));
    let commands: Vec<_> = commands.flat_map(|cell| cell.split(", ")).collect();
    let commands: Vec<_> = commands.into_iter().filter(|c| !c.is_empty()).collect();

    let phrases = [
        "the bank began with 1000",
        r#"Account { name: "savings", balance: 2000 }"#,
        "AccountId(2) -> AccountId(2): 1000",
        "balance = credited",
        "Bank::sweep",
    ];
    assert_prints(tour(&commands).assert_success(), &phrases);
}
