//! Measures how often an optimised build shows a number that its variable never holds in the debug
//! build, on published crates.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use reprise_abi::{Address, AddressRange};
use reprise_debugger::{Error, Hit, PrintPoint, Session};
use reprise_symbols::{LinePoint, Location};
use reprise_tests::{Profile, Sandbox, cargo};
use reprise_trace::Trace;
use reprise_values::Style;
use reprise_values::layout::Kind;
use reprise_values::variables::{Scope, Variable};

const CRATES: [&str; 7] = [
    "base64",
    "httparse",
    "humantime",
    "miniz_oxide",
    "semver",
    "strsim",
    "unicode-segmentation",
];

/// The line that declares a variable, and its name.
type Declaration = (u32, String);

/// Random hits of an optimised build are looked at until there are this many readings.
const READINGS: usize = 10_000;

/// A recording of one crate's work, and the points of that crate's lines.
fn record(sandbox: &Sandbox, name: &str, profile: Profile) -> (Session, Vec<LinePoint>) {
    let recording = sandbox.record(
        cargo::built("tests/values/fixtures/algorithms", profile),
        &[name],
    );
    let session = Session::open(Rc::new(Trace::open(&recording.trace).unwrap())).unwrap();
    let mut points = session
        .program()
        .line_points(AddressRange::new(Address(0), Address(u64::MAX)));
    points.retain(|point| point.file.to_string_lossy().contains(&format!("/{name}-")));
    (session, points)
}

/// The scalars in a scope, each with the line that declares it.
fn scalars(scope: &Scope<'_>) -> BTreeMap<String, u32> {
    let is_scalar = |it: &Variable| {
        matches!(
            it.ty().kind(),
            Kind::Int(_) | Kind::Bool | Kind::Char | Kind::Float
        )
    };
    (scope.visible().into_iter())
        .filter(|local| scope.variable(local).as_ref().is_some_and(is_scalar))
        .filter_map(|local| Some((local.name.clone(), local.line()?)))
        .collect()
}

fn run(
    session: &mut Session,
    formats: impl IntoIterator<Item = ((Arc<Path>, u32), String)>,
    mut visit: impl FnMut(Hit),
) {
    let point = |((file, line), format): ((Arc<Path>, u32), String)| {
        PrintPoint::new(
            Location::Line {
                file: file.to_path_buf(),
                line,
            },
            &format,
            None,
        )
        .unwrap()
    };
    let points: Vec<_> = formats.into_iter().map(point).collect();
    let log = session.prepare_log(&points, None).unwrap();
    let sink = |hits: Vec<Hit>| {
        hits.into_iter().for_each(&mut visit);
        Ok::<_, Error>(())
    };
    session.run_log(log, sink).unwrap();
}

/// Every value that each variable has at any hit of the debug build.
fn held(name: &str) -> BTreeMap<Declaration, BTreeSet<String>> {
    let sandbox = Sandbox::new();
    let (mut session, points) = record(&sandbox, name, Profile::Debug);
    let mut formats = BTreeSet::new();
    for point in &points {
        for (name, line) in scalars(&Scope::at_point(session.program(), point)) {
            formats.insert((
                (point.file.clone(), point.line),
                format!("{line} {name} {{{name}:?}}"),
            ));
        }
    }
    let mut held = BTreeMap::<_, BTreeSet<_>>::new();
    run(&mut session, formats, |hit| {
        let [line, name, text] = hit.text.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{} has too few parts", hit.text);
        };
        let declaration = (line.parse().unwrap(), name.to_owned());
        held.entry(declaration).or_default().insert(text.to_owned());
    });
    held
}

/// What `locals` shows of the scalars, at a random sample of the hits in the optimised build's run.
fn readings(name: &str, is_wanted: impl Fn(&Declaration) -> bool) -> Vec<(Declaration, String)> {
    let sandbox = Sandbox::new();
    let (mut session, points) = record(&sandbox, name, Profile::Release);
    let lines: BTreeSet<_> = points
        .iter()
        .map(|it| ((it.file.clone(), it.line), String::new()))
        .collect();
    let mut hits = Vec::new();
    run(&mut session, lines, |hit| hits.push(hit));
    fastrand::Rng::with_seed(1).shuffle(&mut hits);

    let mut readings = Vec::new();
    // Going forward is quicker than jumping about.
    for batch in hits.chunks_mut(500) {
        if readings.len() >= READINGS {
            break;
        }
        batch.sort_by_key(|hit| hit.position.moment);
        for hit in batch {
            session.goto(hit.position).unwrap();
            let scalars = scalars(&Scope::in_frame(session.program(), session.frame()));
            for local in session.evaluate_locals(Style::BRIEF).unwrap() {
                let declaration = scalars.get(&local.name).map(|&line| (line, local.name));
                readings.extend(
                    declaration
                        .filter(&is_wanted)
                        .map(|it| (it, local.value.text)),
                );
            }
        }
    }
    readings
}

#[test]
#[ignore = "builds seven crates twice, and takes minutes"]
fn an_optimised_build_shows_only_values_that_were_held() {
    let only = std::env::var("REPRISE_TEST_CRATES").unwrap_or(CRATES.join(","));
    let mut is_sound = true;
    println!("| Crate | Readings | Unmarked | Of those, never held |\n|---|---|---|---|");
    for name in only.split(',') {
        let held = held(name);
        // An address differs from build to build.
        let is_address = |text: &String| {
            text.parse()
                .is_ok_and(|it: u64| (1 << 40..1 << 47).contains(&it))
        };
        let mut readings = readings(name, |variable| {
            !held.get(variable).into_iter().flatten().any(is_address)
        });
        let all = readings.len();
        readings.retain(|(_, text)| !text.contains(" <") && !text.starts_with('<'));
        let unmarked = readings.len();
        readings.retain(|(variable, text)| !held.get(variable).is_some_and(|it| it.contains(text)));
        let percent = |part, whole| 100.0 * part as f64 / whole as f64;
        let (shown, wrong) = (percent(unmarked, all), percent(readings.len(), unmarked));
        println!("| {name} | {all} | {shown:.1}% | {wrong:.2}% |");
        if wrong > 0.2 {
            is_sound = false;
            let mut by_variable = BTreeMap::<_, Vec<_>>::new();
            for (variable, text) in readings {
                by_variable.entry(variable).or_default().push(text);
            }
            for ((line, name), texts) in by_variable {
                let (count, first) = (texts.len(), &texts[0]);
                eprintln!("`{name}` of line {line}: {count} were never held, such as {first}");
            }
        }
    }
    assert!(is_sound);
}
