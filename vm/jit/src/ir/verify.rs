//! Checking that a graph is well formed. The checked mode does so after each pass, to name the one that has broken it.

use cranelift_codegen::ir::types::{I8, INVALID};

use super::{Block, ExitKind, Flow, Graph, Node, Operation, Value};

/// Says what is wrong with a graph, if anything is.
pub fn verify(graph: &Graph) -> Result<(), String> {
    let flow = Flow::of(graph);
    let mut homes = vec![None; graph.value_count()];
    for &block in &flow.order {
        let require = |holds: bool, what: &str| {
            if holds { Ok(()) } else { Err(format!("block {} {what}", block.index())) }
        };
        // The order has each block after those that dominate it.
        let is_there = |homes: &[Option<Block>], value: Value| {
            graph.is_constant(value)
                || homes[value.index()].is_some_and(|home| flow.dominates(home, block))
        };
        for value in graph[block].parameters.iter().chain(&graph[block].instructions) {
            require(
                graph[*value].arguments.iter().all(|it| is_there(&homes, *it)),
                "uses a value before its definition",
            )?;
            require(
                has_right_types(graph, &graph[*value]),
                "has an instruction with the wrong arguments",
            )?;
            require(homes[value.index()].replace(block).is_none(), "defines a value again")?;
        }
        let exit = &graph[block].exit;
        require(
            exit.values().all(|it| is_there(&homes, it)),
            "passes on a value before its definition",
        )?;
        let edges = match &exit.kind {
            ExitKind::Trap | ExitKind::Return => 0,
            ExitKind::Jump => 1,
            ExitKind::Branch | ExitKind::Check(_) | ExitKind::Stretch => 2,
            ExitKind::Switch(cases) => cases.len() + 1,
        };
        require(
            exit.edges.len() == edges && exit.flag().is_none_or(|flag| graph[flag].ty == I8),
            "has a malformed exit",
        )?;
        for edge in &exit.edges {
            let types =
                |values: &[Value]| values.iter().map(|it| graph[*it].ty).collect::<Vec<_>>();
            require(
                types(&edge.arguments) == types(&graph[edge.to].parameters),
                "passes other types than a block takes",
            )?;
        }
    }
    Ok(())
}

fn has_right_types(graph: &Graph, Node { operation, arguments, ty }: &Node) -> bool {
    let types: Vec<_> = arguments.iter().map(|it| graph[*it].ty).collect();
    match (operation, &types[..]) {
        (Operation::Alias | Operation::Constant(_) | Operation::Address(_), _) => false,
        (Operation::Output(_), _) => {
            matches!(arguments[..], [call] if graph.effects(call).is_some())
        }
        _ if types.contains(&INVALID) => false,
        (Operation::Binary(_), [left, right]) | (Operation::Select, [_, left, right]) => {
            left == right && left == ty
        }
        (Operation::Compare(_) | Operation::CompareFloats(_), [left, right]) => {
            left == right && *ty == I8
        }
        (
            Operation::Binary(_)
            | Operation::Select
            | Operation::Compare(_)
            | Operation::CompareFloats(_),
            _,
        ) => false,
        _ => !operation.reads() || types.last() == Some(&I8),
    }
}

#[cfg(test)]
mod tests {
    use cranelift_codegen::ir::types::{F64, I64};

    use super::verify;
    use crate::ir::{Builder, ExitKind, Graph};

    /// A branch whose arms meet again. `mistake` chooses what is wrong with it.
    fn diamond(mistake: &str) -> Graph {
        let (mut builder, parameters) = Builder::new([I64, F64].into_iter());
        let [left, right, end] = [(); 3].map(|()| builder.graph.add_block(false));
        let joined = builder.graph.add_parameter(end, I64);
        builder.branch(ExitKind::Branch, parameters[0], [left, right]);
        builder.switch_to(left);
        let sum = builder.iadd(parameters[0], parameters[usize::from(mistake == "operand")]);
        builder.jump(end, &[sum]);
        builder.switch_to(right);
        builder.jump(end, &[parameters[usize::from(mistake == "edge")]]);
        builder.switch_to(end);
        builder.return_(&[if mistake == "dominance" { sum } else { joined }]);
        builder.finish()
    }

    #[test]
    fn it_finds_each_sort_of_mistake() {
        assert_eq!(verify(&diamond("")), Ok(()));
        for (mistake, words) in [
            ("operand", "wrong arguments"),
            ("edge", "other types"),
            ("dominance", "before its definition"),
        ] {
            assert!(verify(&diamond(mistake)).unwrap_err().contains(words), "{mistake}");
        }
    }
}
