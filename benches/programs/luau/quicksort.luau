local function sort(items: { number }, low: number, high: number)
    if low >= high then return end
    local pivot, left, right = items[(low + high) // 2], low, high
    while left <= right do
        while items[left] < pivot do left += 1 end
        while items[right] > pivot do right -= 1 end
        if left <= right then
            items[left], items[right] = items[right], items[left]
            left += 1
            right -= 1
        end
    end
    sort(items, low, right)
    sort(items, left, high)
end

return function(size: number): number
    local items, seed, digest = table.create(size, 0), 1, 0
    for index = 1, size do
        seed = seed * 16807 % 2147483647
        items[index] = seed
    end
    sort(items, 1, size)
    for _, item in items do digest = (digest * 31 + item) % 1000003 end
    return digest
end
