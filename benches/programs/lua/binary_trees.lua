---@alias Node [Node|false, Node|false]

---@param depth integer
---@return Node
local function grow(depth)
    if depth == 0 then return { false, false } end
    return { grow(depth - 1), grow(depth - 1) }
end

---@param tree Node
---@return integer
local function count(tree)
    if not tree[1] then return 1 end
    return 1 + count(tree[1]) + count(tree[2])
end

---@param size integer
---@return integer
return function(size)
    local old, total = grow(size), 0
    for depth = 4, size, 2 do
        for _ = 1, 2 ^ (size - depth + 4) do total = total + count(grow(depth)) end
    end
    return total + count(old)
end
