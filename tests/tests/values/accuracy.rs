//! Measures how often an optimised build shows a number that its variable never holds in the debug
//! build, on published crates.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use reprise_abi::{Address, AddressRange};
use reprise_debugger::{Error, Hit, PrintPoint, Session};
use reprise_symbols::{LinePoint, Location, Program, ScopeId};
use reprise_tests::{Profile, Sandbox, cargo};
use reprise_trace::Trace;
use reprise_values::Style;
use reprise_values::layout::Kind;
use reprise_values::variables::{Scope, Variable};

const CRATES: [&str; 8] = [
    "base64",
    "httparse",
    "humantime",
    "miniz_oxide",
    "num-bigint",
    "semver",
    "strsim",
    "unicode-segmentation",
];

/// A variable's function, the line that declares it, and its name. With the function, the
/// expansions of a macro do not all count as one.
type Declaration = (String, u32, String);

type Reading = (Declaration, String);
type Scalars = BTreeMap<String, Declaration>;

/// Random hits of an optimised build are looked at until there are this many readings.
const READINGS: usize = 10_000;
/// The percentage of the unmarked readings that may be wrong.
const MOST_WRONG: f64 = 0.2;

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

/// The scalars in a scope, by name.
fn scalars(program: &Program, scope: &Scope<'_>, at: Address, id: ScopeId) -> Scalars {
    let place = program.scopes_at(at).into_iter().find(|it| it.0 == id);
    let function = place.and_then(|it| it.1.function).unwrap_or_default();
    let is_scalar = |it: &Variable| {
        matches!(
            it.ty().kind(),
            Kind::Int(_) | Kind::Bool | Kind::Char | Kind::Float
        )
    };
    (scope.visible().into_iter())
        .filter(|local| scope.variable(local).as_ref().is_some_and(is_scalar))
        .filter_map(|local| Some((function.to_string(), local.line()?, local.name.clone())))
        .map(|it| (it.2.clone(), it))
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

/// How many inlined calls deep a hit is. In a library's code, its position ends in that.
fn depth(hit: &Hit) -> u32 {
    let position = hit.position.to_string();
    position.rsplit('.').next().unwrap().parse().unwrap()
}

/// Has print points show each scalar at each hit.
fn log_scalars(
    session: &mut Session,
    points: &[LinePoint],
    mut visit: impl FnMut(&Hit, &Declaration, &str),
) {
    let (mut formats, mut scopes) = (BTreeSet::new(), BTreeMap::new());
    for point in points {
        let program = session.program();
        let scope = Scope::at_point(program, point);
        let scalars = scalars(program, &scope, point.address, point.scope);
        let place = (point.file.clone(), point.line);
        formats.extend((scalars.keys()).map(|it| (place.clone(), format!("{it} {{{it}:?}}"))));
        scopes.insert((point.address, point.scope.depth()), scalars);
    }
    run(session, formats, |hit| {
        // One line may be in several scopes, in each of which a name is another variable's.
        let (name, text) = hit.text.split_once(' ').expect("a name and a value");
        if let Some(variable) = scopes[&(hit.position.moment.pc, depth(&hit))].get(name) {
            visit(&hit, variable, text);
        }
    });
}

/// Every value that each variable has at any hit of the debug build.
fn held(name: &str) -> BTreeMap<Declaration, BTreeSet<String>> {
    let sandbox = Sandbox::new();
    let (mut session, points) = record(&sandbox, name, Profile::Debug);
    let mut held = BTreeMap::<_, BTreeSet<_>>::new();
    log_scalars(&mut session, &points, |_, variable, text| {
        (held.entry(variable.clone()).or_default()).insert(text.to_owned());
    });
    held
}

/// What `locals` shows of the scalars at a random sample of the hits in the optimised build's run,
/// and what print points show there.
fn readings(name: &str, is_wanted: impl Fn(&Declaration) -> bool) -> [Vec<Reading>; 2] {
    let sandbox = Sandbox::new();
    let (mut session, points) = record(&sandbox, name, Profile::Release);
    let lines: BTreeSet<_> = points
        .iter()
        .map(|it| ((it.file.clone(), it.line), String::new()))
        .collect();
    let mut hits = Vec::new();
    run(&mut session, lines, |hit| hits.push(hit));
    fastrand::Rng::with_seed(1).shuffle(&mut hits);

    let (mut readings, mut sample) = (Vec::new(), BTreeSet::new());
    // Going forward is quicker than jumping about.
    for batch in hits.chunks_mut(500) {
        if readings.len() >= READINGS {
            break;
        }
        batch.sort_by_key(|hit| hit.position.moment);
        for hit in batch {
            sample.insert((hit.position.moment, depth(hit)));
            session.goto(hit.position).unwrap();
            let (program, frame) = (session.program(), session.frame());
            let scope = Scope::in_frame(program, frame);
            let mut scalars = scalars(program, &scope, frame.lookup_pc, frame.scope);
            for local in session.evaluate_locals(Style::BRIEF).unwrap() {
                let declaration = scalars.remove(&local.name).filter(&is_wanted);
                readings.extend(declaration.map(|it| (it, local.value.text)));
            }
        }
    }
    let mut logged = Vec::new();
    log_scalars(&mut session, &points, |hit, variable, text| {
        if sample.contains(&(hit.position.moment, depth(hit))) && is_wanted(variable) {
            logged.push((variable.clone(), text.to_owned()));
        }
    });
    [readings, logged]
}

/// The percentage of the readings that is unmarked, and the percentage of those that is wrong.
fn judge(mut readings: Vec<Reading>, held: &BTreeMap<Declaration, BTreeSet<String>>) -> [f64; 2] {
    let all = readings.len();
    readings.retain(|(_, text)| !text.contains(" <") && !text.starts_with('<'));
    let unmarked = readings.len();
    readings.retain(|(variable, text)| !held.get(variable).is_some_and(|it| it.contains(text)));
    let percent = |part, whole| 100.0 * part as f64 / whole as f64;
    let wrong = percent(readings.len(), unmarked);
    if wrong > MOST_WRONG {
        for ((function, line, name), text) in BTreeMap::from_iter(readings) {
            eprintln!("`{name}` of {function}:{line} never held {text}");
        }
    }
    [percent(unmarked, all), wrong]
}

#[test]
#[ignore = "builds eight crates twice, and takes minutes"]
fn an_optimised_build_shows_only_values_that_were_held() {
    let only = std::env::var("REPRISE_TEST_CRATES").unwrap_or(CRATES.join(","));
    let mut is_sound = true;
    println!("| Crate | Readings | Unmarked | Never held | In a log: unmarked | Never held |");
    println!("|---|---|---|---|---|---|");
    for name in only.split(',') {
        let held = held(name);
        // An address differs from build to build.
        let is_address = |text: &String| {
            text.parse()
                .is_ok_and(|it: u64| (1 << 40..1 << 47).contains(&it))
        };
        let readings = readings(name, |variable| {
            !held.get(variable).into_iter().flatten().any(is_address)
        });
        print!("| {name} | {} |", readings[0].len());
        for [shown, wrong] in readings.map(|it| judge(it, &held)) {
            print!(" {shown:.1}% | {wrong:.2}% |");
            is_sound &= wrong <= MOST_WRONG;
        }
        println!();
    }
    assert!(is_sound);
}
