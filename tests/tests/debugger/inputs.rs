//! `inputs` counts the calls that it does not stop at.

use reprise_tests::Profile;
use serde_json::json;

use crate::Case;

#[test]
fn each_of_many_clock_reads_is_put_down_to_its_line() {
    for profile in Profile::ALL {
        let case = Case::new("clocks", profile);
        let mut command = case.sandbox.reprise("inputs");
        let rows = command
            .arg(&case.trace)
            .arg("--json")
            .run()
            .assert_success()
            .json();
        for (marker, subject, count) in [
            ("every", "monotonic", 12_000),
            ("third", "monotonic", 4000),
            ("wall", "realtime", 12),
            ("variable", "ABSENT", 12),
        ] {
            let own = rows
                .iter()
                .filter(|row| row["line"] == case.fixture.line(marker));
            let own = Vec::from_iter(own.map(|row| json!([row["subject"], row["count"]])));
            assert_eq!(own, [json!([subject, count])], "{marker}, {profile:?}");
        }
    }
}
