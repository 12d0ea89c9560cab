//! Removing the instructions and the parameters that nothing needs.
//!
//! It marks from what has an effect, so a value that only feeds itself round a loop goes too.

use crate::ir::Graph;

pub fn run(graph: &mut Graph) {
    let flow = graph.flow();
    let mut parameters = vec![None; graph.value_count()];
    let mut open = Vec::new();
    for &block in &flow.order {
        for (number, parameter) in graph[block].parameters.iter().enumerate() {
            parameters[parameter.index()] = Some((block, number));
        }
        open.extend(
            graph[block].instructions.iter().filter(|it| graph[**it].operation.has_effect()),
        );
        open.extend(graph[block].exit.arguments.iter().copied());
    }
    let mut is_needed = vec![false; graph.value_count()];
    while let Some(value) = open.pop() {
        if std::mem::replace(&mut is_needed[value.index()], true) {
            continue;
        }
        open.extend(graph[value].arguments.iter().copied());
        if let Some((block, number)) = parameters[value.index()] {
            open.extend(
                flow.predecessors(block)
                    .iter()
                    .map(|&(from, edge)| graph[from].exit.edges[edge].arguments[number]),
            );
        }
    }
    for &block in &flow.order {
        graph[block].instructions.retain(|it| is_needed[it.index()]);
    }
    // The entry's parameters are the function's.
    for &block in &flow.order[1..] {
        let old = std::mem::take(&mut graph[block].parameters);
        for &(from, edge) in flow.predecessors(block) {
            let mut parameters = old.iter();
            graph[from].exit.edges[edge]
                .arguments
                .retain(|_| parameters.next().is_some_and(|it| is_needed[it.index()]));
        }
        graph[block].parameters.extend(old.iter().filter(|it| is_needed[it.index()]));
    }
}
