type Node = { Node | false }

local function grow(depth: number): Node
    if depth == 0 then return { false, false } end
    return { grow(depth - 1), grow(depth - 1) }
end

local function count(tree: Node): number
    if not tree[1] then return 1 end
    return 1 + count(tree[1] :: Node) + count(tree[2] :: Node)
end

return function(size: number): number
    local old, total = grow(size), 0
    for depth = 4, size, 2 do
        for _ = 1, 2 ^ (size - depth + 4) do total += count(grow(depth)) end
    end
    return total + count(old)
end
