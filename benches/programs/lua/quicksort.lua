local ffi, shift = require("ffi"), require("bit").rshift

---@param items ffi.cdata*
---@param low integer
---@param high integer
local function sort(items, low, high)
    if low >= high then return end
    local pivot, left, right = items[shift(low + high, 1)], low, high
    while left <= right do
        while items[left] < pivot do left = left + 1 end
        while items[right] > pivot do right = right - 1 end
        if left <= right then
            items[left], items[right] = items[right], items[left]
            left, right = left + 1, right - 1
        end
    end
    sort(items, low, right)
    sort(items, left, high)
end

---@param size integer
---@return integer
return function(size)
    local items, seed, digest = ffi.new("int32_t[?]", size), 1, 0
    for index = 0, size - 1 do
        seed = seed * 16807 % 2147483647
        items[index] = seed
    end
    sort(items, 0, size - 1)
    for index = 0, size - 1 do digest = (digest * 31 + items[index]) % 1000003 end
    return digest
end
