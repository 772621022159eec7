//! Finds the threads and tasks that can never go on, since each waits for the next.

use std::collections::BTreeMap;

use reprise_abi::ThreadId;

/// One who can wait. The future that a thread has given to `block_on` counts as the thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Actor {
    Thread(ThreadId),
    Task(usize),
}

/// Who can end one wait.
#[derive(Clone, Debug)]
pub enum Need {
    /// It takes each of these, as a writer needs all readers to leave.
    Each(Vec<Actor>),
    /// Any of these will do, as any sender can end a wait for a message.
    Any(Vec<Actor>),
    /// Something that is not known to be stuck, such as a timer.
    Outside,
}

/// The waits of each actor. It may go on when any of them ends.
pub type Needs = BTreeMap<Actor, Vec<Need>>;

impl Actor {
    pub fn new(thread: ThreadId, task: Option<usize>) -> Self {
        match task {
            Some(task @ 1..) => Self::Task(task),
            _ => Self::Thread(thread),
        }
    }
}

impl Need {
    fn actors(&self) -> &[Actor] {
        match self {
            Self::Each(actors) | Self::Any(actors) => actors,
            Self::Outside => &[],
        }
    }

    pub fn mentions(&self, actor: Actor) -> bool {
        self.actors().contains(&actor)
    }

    fn is_hopeless(&self, stuck: &Needs) -> bool {
        let is_stuck = |it| stuck.contains_key(it);
        self.actors().iter().any(is_stuck)
            && (matches!(self, Self::Each(_)) || self.actors().iter().all(is_stuck))
    }
}

/// Actors of which each waits for the next and the last for the first, with no other way out.
pub fn find(mut stuck: Needs) -> Option<Vec<Actor>> {
    loop {
        let is_stuck =
            |needs: &[Need]| !needs.is_empty() && needs.iter().all(|it| it.is_hopeless(&stuck));
        let free = stuck.iter().filter(|(_, needs)| !is_stuck(needs));
        let free: Vec<_> = free.map(|(&actor, _)| actor).collect();
        if free.is_empty() {
            break;
        }
        free.iter().for_each(|it| drop(stuck.remove(it)));
    }
    let mut path = vec![*stuck.keys().next()?];
    loop {
        let awaited = stuck[path.last()?].iter().flat_map(Need::actors);
        let &next = awaited.filter(|it| stuck.contains_key(it)).min()?;
        match path.iter().position(|&it| it == next) {
            Some(start) => return Some(path.split_off(start)),
            None => path.push(next),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Actor::Task;
    use super::*;

    #[test]
    fn a_cycle_with_a_way_out_is_none() {
        let cycle = |first: Vec<Need>| {
            let back = vec![Need::Each(vec![Task(1)])];
            find(Needs::from([(Task(1), first), (Task(2), back)]))
        };
        let (stuck_and_free, both) = (vec![Task(2), Task(3)], Some(vec![Task(1), Task(2)]));
        assert_eq!(cycle(vec![Need::Each(stuck_and_free.clone())]), both);
        assert_eq!(cycle(vec![Need::Any(vec![Task(2)])]), both);
        assert_eq!(cycle(vec![Need::Any(stuck_and_free)]), None);
        assert_eq!(cycle(vec![Need::Each(vec![Task(2)]), Need::Outside]), None);
    }
}
