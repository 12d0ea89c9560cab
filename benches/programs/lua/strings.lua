---@param size integer
---@return integer
return function(size)
    local kinds, counts, seed, total = { "sword", "shield", "potion", "arrow" }, {}, 1, 0
    for turn = 0, size - 1 do
        seed = seed * 16807 % 2147483647
        local key = string.format("%s_%d", kinds[seed % 4 + 1], seed % 1009)
        local count = (counts[key] or 0) + 1
        counts[key] = count
        total = total + #string.format("turn %d: found %s, now %d", turn, key, count)
    end
    for key, count in pairs(counts) do total = total + #key * count end
    return total
end
