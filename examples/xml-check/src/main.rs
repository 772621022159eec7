//! Says whether a document is well formed. Each of `documents/*-bad.xml` is not, and its twin is.

use std::error::Error;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args().nth(1).ok_or("usage: xml-check FILE")?;
    let text = fs::read_to_string(path)?;
    let document = roxmltree::Document::parse(&text)?;
    println!("{} nodes", document.descendants().count());
    Ok(())
}
