//! A sweep as a JUnit report, with a suite for each binary.

use std::collections::BTreeMap;
use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use reprise_terminal::say::escape;
use reprise_words as words;

use super::summary::{Status, Sweep, Test};

type Xml = Writer<Vec<u8>>;

pub fn report(sweep: &Sweep) -> io::Result<Vec<u8>> {
    let mut suites = BTreeMap::<&str, Vec<&Test>>::new();
    for test in &sweep.tests {
        suites.entry(&test.binary).or_default().push(test);
    }
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    (xml.create_element("testsuites"))
        .with_attribute(("name", "reprise sweep"))
        .write_inner_content(|xml| suites.iter().try_for_each(|it| suite(xml, it.0, it.1)))?;
    Ok(xml.into_inner())
}

fn suite(xml: &mut Xml, name: &str, tests: &[&Test]) -> io::Result<()> {
    let count =
        |is_one: fn(&Test) -> bool| tests.iter().filter(|it| is_one(it)).count().to_string();
    (xml.create_element("testsuite"))
        .with_attributes([
            ("name", name),
            ("tests", &count(|_| true)),
            ("failures", &count(|it| it.kept.is_some())),
            ("skipped", &count(|it| it.status == Status::Skipped)),
        ])
        .write_inner_content(|xml| tests.iter().try_for_each(|it| case(xml, it)))
        .map(drop)
}

fn case(xml: &mut Xml, test: &Test) -> io::Result<()> {
    let element = xml.create_element("testcase").with_attributes([
        ("name", &*words::printable(test.name())),
        ("classname", &test.binary),
        ("time", &format!("{:.3}", test.seconds)),
    ]);
    if test.status == Status::Passed {
        return element.write_empty().map(drop);
    }
    // XML has no way to hold most control characters.
    let lines = Vec::from_iter(escape::plain(&test.details()).lines().map(words::printable));
    let message = ("message", lines.first().map_or("", String::as_str));
    let kind = test.kind().unwrap_or(test.status.phrase().into());
    let result = |xml: &mut Xml| match test.kept {
        Some(_) => (xml.create_element("failure"))
            .with_attributes([("type", &*kind), message])
            .write_text_content(BytesText::new(&lines.join("\n")))
            .map(drop),
        None => (xml.create_element("skipped").with_attribute(message))
            .write_empty()
            .map(drop),
    };
    element.write_inner_content(result).map(drop)
}
