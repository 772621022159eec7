//! The program that `bench travel` moves around in.
//!
//! Its arguments are a number of rounds, the megabytes of its heap, and how many of those it keeps
//! rewriting at random.

use std::hint::black_box;

const WORDS_PER_MEGABYTE: usize = 1 << 17;

struct Books {
    opening: u64,
    random: u64,
    words: Vec<u64>,
    written: usize,
}

impl Books {
    fn post(&mut self, turn: u64) {
        self.random = self.random.wrapping_mul(6364136223846793005).wrapping_add(1);
        let draw = (self.random >> 32) as usize;
        let entry = vec![turn, self.words[draw % self.words.len()]];
        if turn % 4 == 0 {
            self.words[draw % self.written] = entry[0] ^ entry[1]; // @often
        }
    }

    fn round(&mut self, first: u64) {
        for turn in first..first + 1_000_000 {
            self.post(turn);
            if turn % 100_000 == 0 {
                println!("{turn}"); // @print
            }
        }
    }
}

fn main() {
    let numbers = std::env::args().skip(1).map(|it| it.parse().unwrap());
    let [rounds, heap, written] = <[usize; 3]>::try_from(Vec::from_iter(numbers)).unwrap();
    let mut books = Box::new(Books {
        opening: black_box(7), // @once
        random: 1,
        words: vec![1; heap * WORDS_PER_MEGABYTE],
        written: written * WORDS_PER_MEGABYTE,
    });
    for round in 0..rounds as u64 {
        books.round(round * 1_000_000); // @call
        black_box(&books); // @after
    }
    println!("{}", books.opening); // @last
}
