//! The shape of a graph: the order of its blocks, their dominators, and its loops.
//!
//! Dominators are found by the iteration that Cooper, Harvey and Kennedy describe in "A Simple, Fast Dominance Algorithm".

use std::ops::Range;

use smallvec::SmallVec;

use super::{Block, Graph};

const UNREACHED: usize = usize::MAX;

pub struct Flow {
    /// Each block comes before those that it leads to, except along an edge that goes back.
    pub order: Vec<Block>,
    positions: Vec<usize>,
    /// The edges into each block, as a block and the number of one of its edges.
    predecessors: Vec<SmallVec<[(Block, usize); 2]>>,
    dominators: Vec<Block>,
    /// Each block's place in a walk of the tree of dominators, with all that it dominates.
    spans: Vec<Range<usize>>,
}

/// A natural loop: one that is entered only at its header.
pub struct Loop {
    pub header: Block,
    /// In order, and so the header first.
    pub blocks: Vec<Block>,
}

fn reverse_postorder(graph: &Graph) -> Vec<Block> {
    let mut order = Vec::new();
    let mut is_seen = vec![false; graph.block_count()];
    let mut path = vec![(Block::ENTRY, 0)];
    is_seen[0] = true;
    while let Some((block, next)) = path.pop() {
        let Some(edge) = graph[block].exit.edges.iter().nth_back(next) else {
            order.push(block);
            continue;
        };
        path.push((block, next + 1));
        if !std::mem::replace(&mut is_seen[edge.to.index()], true) {
            path.push((edge.to, 0));
        }
    }
    order.reverse();
    order
}

impl Flow {
    pub fn of(graph: &Graph) -> Self {
        let count = graph.block_count();
        let mut flow = Self {
            order: reverse_postorder(graph),
            positions: vec![UNREACHED; count],
            predecessors: std::iter::repeat_with(SmallVec::new).take(count).collect(),
            dominators: vec![Block::ENTRY; count],
            spans: vec![0..1; count],
        };
        for (position, block) in flow.order.iter().enumerate() {
            flow.positions[block.index()] = position;
            for (number, edge) in graph[*block].exit.edges.iter().enumerate() {
                flow.predecessors[edge.to.index()].push((*block, number));
            }
        }
        flow.find_dominators();
        flow.number_tree();
        flow
    }

    fn find_dominators(&mut self) {
        // Blocks from this position on have no dominator yet.
        let mut known = 1;
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for position in 1..self.order.len() {
                let block = self.order[position];
                let sources = self
                    .predecessors(block)
                    .iter()
                    .map(|edge| edge.0)
                    .filter(|it| self.position(*it) < known);
                let found = sources
                    .reduce(|left, right| self.common_dominator(left, right))
                    .unwrap_or(Block::ENTRY);
                has_changed |=
                    std::mem::replace(&mut self.dominators[block.index()], found) != found;
                known = known.max(position + 1);
            }
        }
    }

    fn common_dominator(&self, mut left: Block, mut right: Block) -> Block {
        while left != right {
            if self.position(left) > self.position(right) {
                left = self.dominator(left)
            } else {
                right = self.dominator(right)
            }
        }
        left
    }

    fn number_tree(&mut self) {
        let mut sizes = vec![1; self.spans.len()];
        for block in self.order[1..].iter().rev() {
            sizes[self.dominator(*block).index()] += sizes[block.index()];
        }
        // Each span grows as the block's children are placed in it.
        for block in &self.order[1..] {
            let parent = self.dominators[block.index()].index();
            let start = self.spans[parent].end;
            self.spans[parent].end += sizes[block.index()];
            self.spans[block.index()] = start..start + 1;
        }
    }

    pub fn reaches(&self, block: Block) -> bool {
        self.position(block) != UNREACHED
    }

    pub fn position(&self, block: Block) -> usize {
        self.positions[block.index()]
    }

    pub fn predecessors(&self, block: Block) -> &[(Block, usize)] {
        &self.predecessors[block.index()]
    }

    /// The nearest other block that every path to this one passes. The entry is its own.
    pub fn dominator(&self, block: Block) -> Block {
        self.dominators[block.index()]
    }

    pub fn dominates(&self, earlier: Block, later: Block) -> bool {
        self.spans[earlier.index()].contains(&self.spans[later.index()].start)
    }

    pub fn has_edge_back_to(&self, block: Block) -> bool {
        self.predecessors(block).iter().any(|edge| self.position(edge.0) >= self.position(block))
    }

    /// For each block, where what it defines first meets something else.
    pub fn frontiers(&self) -> Vec<SmallVec<[Block; 2]>> {
        let mut frontiers: Vec<SmallVec<_>> =
            std::iter::repeat_with(SmallVec::new).take(self.positions.len()).collect();
        for &merge in &self.order {
            for &(mut block, _) in self.predecessors(merge) {
                while block != self.dominator(merge)
                    && frontiers[block.index()].last() != Some(&merge)
                {
                    frontiers[block.index()].push(merge);
                    block = self.dominator(block);
                }
            }
        }
        frontiers
    }

    /// Inner loops come before outer ones.
    pub fn loops(&self) -> Vec<Loop> {
        let mut loops = Vec::new();
        let mut last_header = vec![None; self.positions.len()];
        for &header in self.order.iter().rev() {
            let sources = |block| self.predecessors(block).iter().map(|edge| edge.0);
            let mut open: Vec<_> =
                sources(header).filter(|it| self.dominates(header, *it)).collect();
            if open.is_empty() {
                continue;
            }
            let mut blocks = vec![header];
            last_header[header.index()] = Some(header);
            while let Some(block) = open.pop() {
                if last_header[block.index()].replace(header) != Some(header) {
                    blocks.push(block);
                    open.extend(sources(block));
                }
            }
            blocks.sort_by_key(|block| self.position(*block));
            loops.push(Loop { header, blocks });
        }
        loops
    }
}
