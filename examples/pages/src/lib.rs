//! Renders pages, and keeps them in a cache on disk.
//!
//! `c_sharp` passes alone, and fails when all the tests run. To find out why:
//!
//! ```sh
//! cargo test --no-run        # prints the path of the binary
//! reprise minimize tests c_sharp -- target/debug/deps/languages-HASH
//! ```

use std::path::PathBuf;
use std::{env, fs, io};

/// The page with this title, from the cache if it is there.
pub fn page(title: &str) -> io::Result<String> {
    let folder = env::temp_dir().join("page-cache");
    let entry = folder.join(key(title));
    if let Ok(cached) = fs::read_to_string(&entry) {
        return Ok(cached);
    }
    let page = format!("<h1>{title}</h1>");
    fs::create_dir_all(folder)?;
    fs::write(entry, &page)?;
    Ok(page)
}

/// A name that is safe for a file.
fn key(title: &str) -> PathBuf {
    let letters = title.chars().filter(char::is_ascii_alphanumeric);
    PathBuf::from(letters.collect::<String>().to_lowercase()).with_extension("html")
}
