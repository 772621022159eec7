//! Aligns runs of made-up programs, which know the true index of each of their steps.

use std::collections::HashMap;

use fastrand::Rng;

use super::*;

enum Statement {
    Plain,
    If(Block, Block),
    While(Block),
    Call(Block),
}

type Block = Vec<(u32, Statement)>;

fn block(rng: &mut Rng, lines: &mut u32, depth: u32) -> Block {
    let statement = |index| {
        *lines += 1;
        let line = *lines;
        // A block that ends in a loop would share that loop's exit with the way around it.
        let statement = match if depth == 0 || index % 2 == 0 {
            0
        } else {
            rng.u8(1..4)
        } {
            0 => Statement::Plain,
            1 => Statement::If(block(rng, lines, depth - 1), block(rng, lines, depth - 1)),
            2 => Statement::While(block(rng, lines, depth - 1)),
            _ => Statement::Call(block(rng, lines, depth - 1)),
        };
        (line, statement)
    };
    (0..5).map(statement).collect()
}

/// A run that takes its branches at random.
struct Run {
    rng: Rng,
    line_hits: Vec<LineHit>,
    /// For each line hit, the calls and iterations that it is in, and its line.
    indexes: Vec<Vec<u32>>,
    path: Vec<u32>,
}

impl Run {
    fn of(program: &Block, seed: u64) -> Self {
        let mut run = Self {
            rng: Rng::with_seed(seed),
            line_hits: Vec::new(),
            indexes: Vec::new(),
            path: Vec::new(),
        };
        run.block(program, 0, 0, true);
        run
    }

    fn hit(&mut self, line_hit: LineHit) {
        self.line_hits.push(line_hit);
        self.indexes
            .push([&self.path[..], &[line_hit.line]].concat());
    }

    fn block(&mut self, block: &Block, function: u32, level: u32, is_call: bool) {
        for (index, &(line, ref statement)) in block.iter().enumerate() {
            let line_hit = LineHit {
                line,
                function,
                level,
                is_first: is_call && index == 0,
            };
            if let Statement::While(body) = statement {
                let count = self.rng.u32(..3);
                for iteration in 0..=count {
                    self.path.push(iteration);
                    self.hit(line_hit);
                    if iteration < count {
                        self.block(body, function, level, false);
                    }
                    self.path.pop();
                }
                continue;
            }
            self.hit(line_hit);
            match statement {
                Statement::If(then, _) if self.rng.bool() => {
                    self.block(then, function, level, false)
                }
                Statement::If(_, otherwise) => self.block(otherwise, function, level, false),
                Statement::Call(body) => self.block(body, line, level + 1, true),
                _ => {}
            }
        }
    }
}

#[test]
fn steps_are_paired_if_and_only_if_their_indexes_are_equal() {
    for seed in 0..300 {
        let program = block(&mut Rng::with_seed(seed), &mut 0, 3);
        let runs = Both::new(|side| Run::of(&program, 2 * seed + side as u64));
        let alignment = align(Both::new(|side| &runs[side].line_hits[..]));

        let failing: HashMap<_, _> = runs.fail.indexes.iter().zip(0..).collect();
        let pair = |(index, pass)| {
            Some(Both {
                pass,
                fail: *failing.get(index)?,
            })
        };
        let expected: Vec<_> = runs.pass.indexes.iter().zip(0..).filter_map(pair).collect();
        assert_eq!(alignment.pairs, expected, "seed {seed}");

        let lines = runs.pass.line_hits.iter().zip(&runs.fail.line_hits);
        let together = lines
            .take_while(|(pass, fail)| pass.line == fail.line)
            .count() as u32;
        let is_same = expected.len() == runs.pass.line_hits.len().max(runs.fail.line_hits.len());
        let fork = Fork {
            at: Both::new(|_| together - 1),
            next: Both::new(|_| Some(together)),
        };
        assert_eq!(
            alignment.forks.first(),
            (!is_same).then_some(&fork),
            "seed {seed}"
        );
    }
}

#[test]
fn different_tests_meet_in_their_last_shared_call() {
    let line_hit = |function, level, is_first| LineHit {
        line: function,
        function,
        level,
        is_first,
    };
    let pass = [line_hit(1, 0, true), line_hit(9, 1, true)];
    let fail = [
        line_hit(2, 0, true),
        line_hit(9, 1, true),
        line_hit(2, 0, false),
        line_hit(9, 1, true),
    ];
    let alignment = align([&pass[..], &fail[..]].into());
    assert_eq!(alignment.pairs, [Both { pass: 1, fail: 3 }]);
}
