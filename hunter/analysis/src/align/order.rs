//! Puts the nodes of a control flow graph in an order in which only loops go back.
//!
//! This is the weak topological order of Bourdoncle's "Efficient chaotic iteration strategies with
//! widenings" (1993).

/// Where a node comes.
#[derive(Clone, Default)]
pub struct Rank {
    pub position: u32,
    /// The positions of the heads of the loops that it is in, outermost first.
    pub loops: Vec<u32>,
}

/// `edges` lists the successors of each node. All must be reachable from those without predecessors.
pub fn ranks(edges: &[Vec<u32>]) -> Vec<Rank> {
    let mut predecessors = vec![Vec::new(); edges.len()];
    for (from, targets) in (0..).zip(edges) {
        targets
            .iter()
            .for_each(|&to| predecessors[to as usize].push(from));
    }
    let entries = (0..edges.len() as u32).filter(|&node| predecessors[node as usize].is_empty());
    let order = reverse_postorder(edges, entries);
    let mut ranks = vec![Rank::default(); edges.len()];
    // Each node belongs to the part that was last made of it.
    let (mut owners, mut parts) = (vec![0; edges.len()], 0);
    let mut position = 0;
    let mut pending = vec![(order.into_iter(), 0, Vec::<u32>::new())];
    while let Some((nodes, part, loops)) = pending.last_mut() {
        let Some(head) = nodes.find(|&node| owners[node as usize] == *part) else {
            pending.pop();
            continue;
        };
        // In this order, all that leads to a node and is still unplaced is in a loop with it.
        parts += 1;
        let (mut search, mut is_loop) = (vec![head], false);
        while let Some(node) = search.pop() {
            for &before in &predecessors[node as usize] {
                if owners[before as usize] == *part {
                    (owners[before as usize], is_loop) = (parts, true);
                    search.push(before);
                }
            }
        }
        owners[head as usize] = usize::MAX;
        let mut loops = loops.clone();
        loops.extend(is_loop.then_some(position));
        ranks[head as usize] = Rank {
            position,
            loops: loops.clone(),
        };
        position += 1;
        if is_loop {
            let body = Vec::from_iter(nodes.clone().filter(|&it| owners[it as usize] == parts));
            pending.push((body.into_iter(), parts, loops));
        }
    }
    ranks
}

fn reverse_postorder(edges: &[Vec<u32>], entries: impl Iterator<Item = u32>) -> Vec<u32> {
    let (mut order, mut seen) = (Vec::new(), vec![false; edges.len()]);
    for entry in entries {
        let mut path = vec![(entry, edges[entry as usize].iter())];
        while let Some((node, rest)) = path.last_mut() {
            match rest.find(|&&next| !std::mem::replace(&mut seen[next as usize], true)) {
                Some(&next) => path.push((next, edges[next as usize].iter())),
                None => {
                    order.push(*node);
                    path.pop();
                }
            }
        }
    }
    order.reverse();
    order
}
