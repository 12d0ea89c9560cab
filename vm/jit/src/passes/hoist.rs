//! Moving the reads and the arithmetic that are the same in each pass of a loop to before it.
//!
//! Cranelift cannot know that a load is safe there. What needs a check first is left to `version`.

use foldhash::HashSet;

use super::memory::{Memory, Places};
use crate::ir::{Edge, Exit, Graph, Loop};

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let memory = Memory::of(graph);
    // Outer loops come first, so that a read moves as far as it can at once.
    for Loop { header, blocks } in flow.loops().into_iter().rev() {
        let written = memory.written_in(graph, &blocks);
        let hot: Vec<_> = blocks.iter().copied().filter(|it| !graph[*it].is_cold).collect();
        // Across a call, a value would only be kept in memory.
        if memory.written_in(graph, &hot) == Places::MAX {
            continue;
        }
        let mut inside: HashSet<_> = blocks
            .iter()
            .flat_map(|it| graph[*it].parameters.iter().chain(&graph[*it].instructions))
            .copied()
            .collect();
        let mut moved = Vec::new();
        for &value in hot.iter().flat_map(|it| &graph[*it].instructions) {
            if memory.can_move(graph, value, written)
                && !graph[value].arguments.iter().any(|it| inside.contains(it))
            {
                inside.remove(&value);
                moved.push(value);
            }
        }
        if !moved.iter().any(|it| graph[*it].operation.reads() || graph.is_worth_keeping(*it)) {
            continue;
        }
        for &block in &blocks {
            graph[block].instructions.retain(|it| inside.contains(it));
        }
        let blocks: HashSet<_> = blocks.into_iter().collect();
        let before = graph.intercept(header, |from| !blocks.contains(&from));
        graph[before].instructions = moved;
        graph[before].exit =
            Exit::jump(Edge { to: header, arguments: graph[before].parameters.clone() });
    }
}
