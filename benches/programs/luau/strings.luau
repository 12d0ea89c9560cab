return function(size: number): number
    local kinds, counts: { [string]: number }, seed, total = { "sword", "shield", "potion", "arrow" }, {}, 1, 0
    for turn = 0, size - 1 do
        seed = seed * 16807 % 2147483647
        local key = `{kinds[seed % 4 + 1]}_{seed % 1009}`
        local count = (counts[key] or 0) + 1
        counts[key] = count
        total += #`turn {turn}: found {key}, now {count}`
    end
    for key, count in counts do total += #key * count end
    return total
end
